//! Varied Windows events from a domain of some hundred machines. Each is made from its serial number alone.

use std::fmt::Write;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const SECURITY: (&str, &str, &str) =
    ("Microsoft-Windows-Security-Auditing", "54849625-5478-4994-a5ba-3e3b0328c30d", "Security");
const SYSMON: (&str, &str, &str) = (
    "Microsoft-Windows-Sysmon",
    "5770385f-c22a-43e0-bf4c-06f5698ffbd9",
    "Microsoft-Windows-Sysmon/Operational",
);

/// Each kind's id, its share in a hundred, and its fields.
const KINDS: [(u32, u32, &str); 8] = [
    (
        4624,
        25,
        "SubjectUserSid SubjectUserName SubjectDomainName SubjectLogonId TargetUserSid TargetUserName \
        TargetDomainName TargetLogonId LogonType LogonProcessName AuthenticationPackageName WorkstationName LogonGuid \
        KeyLength ProcessId ProcessName IpAddress IpPort",
    ),
    (
        4625,
        2,
        "SubjectUserSid SubjectUserName SubjectDomainName TargetUserName TargetDomainName Status LogonType \
        AuthenticationPackageName WorkstationName ProcessId ProcessName IpAddress IpPort",
    ),
    (4634, 20, "TargetUserSid TargetUserName TargetDomainName TargetLogonId LogonType"),
    (
        4688,
        13,
        "SubjectUserSid SubjectUserName SubjectDomainName SubjectLogonId NewProcessId NewProcessName ProcessId \
        CommandLine ParentProcessName",
    ),
    (5156, 15, "ProcessId Application SourceAddress SourcePort DestAddress DestPort Protocol FilterRTID"),
    (
        1,
        10,
        "UtcTime ProcessGuid ProcessId Image CommandLine User LogonGuid LogonId Hashes ParentProcessGuid ParentImage \
        ParentCommandLine",
    ),
    (
        3,
        10,
        "UtcTime ProcessGuid ProcessId Image User Protocol SourceIp SourcePort DestinationIp DestinationPort",
    ),
    (11, 5, "UtcTime ProcessGuid ProcessId Image TargetFilename"),
];

const PROGRAMS: [&str; 12] = [
    "svchost",
    "lsass",
    "cmd",
    "powershell",
    "explorer",
    "conhost",
    "chrome",
    "rundll32",
    "wmiprvse",
    "outlook",
    "net",
    "mimikatz",
];

/// Below `count`, with low numbers the likeliest.
fn skewed(random: &mut StdRng, count: u32) -> u32 {
    f64::from(count + 1).powf(random.random()) as u32 - 1
}

fn value(field: &str, time: &str, user: u32, random: &mut StdRng) -> String {
    let program = match skewed(random, 400) as usize {
        common if common < PROGRAMS.len() => PROGRAMS[common].to_owned(),
        rare => format!("tool{rare}"),
    };
    let image = format!(r"C:\Windows\System32\{program}.exe");
    let is = |endings: &[&str]| endings.iter().any(|ending| field.ends_with(ending));
    match field {
        "UtcTime" => time[..23].replace('T', " "),
        "User" => format!(r"CORP\user{user}"),
        "Hashes" => format!("SHA256={}", blake3::hash(program.as_bytes()).to_hex().to_uppercase()),
        "TargetFilename" => {
            format!(r"C:\Users\user{user}\AppData\Local\Temp\{:x}.tmp", random.random::<u32>())
        }
        "WorkstationName" => format!("WS{:03}", skewed(random, 300)),
        "Status" => ["0xc000006d", "0xc0000234"][skewed(random, 2) as usize].into(),
        "LogonProcessName" | "AuthenticationPackageName" => {
            ["Kerberos", "NTLM", "Negotiate"][skewed(random, 3) as usize].into()
        }
        "LogonType" | "Protocol" | "KeyLength" => [3, 2, 6, 10, 17][skewed(random, 5) as usize].to_string(),
        "DestPort" | "DestinationPort" => {
            [443, 445, 53, 88, 389, 3389][skewed(random, 6) as usize].to_string()
        }
        _ if is(&["Sid"]) => format!("S-1-5-21-3623811015-3361044348-30300820-{}", 1100 + user),
        _ if is(&["UserName"]) => format!("user{user}"),
        _ if is(&["DomainName"]) => "CORP".into(),
        _ if is(&["Guid"]) => {
            let [first, second]: [u32; 2] = random.random();
            format!(
                "{{{:08x}-{:04x}-65a1-{:04x}-0000{second:08x}}}",
                0x747f_3d96 + user,
                first >> 16,
                first & 0xffff
            )
        }
        _ if is(&["Id"]) => format!("0x{:x}", random.random_range(0x100..0x10_0000)),
        _ if is(&["Address", "Ip"]) => {
            format!("10.{}.{}.{}", skewed(random, 4), skewed(random, 30), random.random_range(1..255))
        }
        _ if is(&["Port", "RTID"]) => random.random_range(49_152..65_536).to_string(),
        _ if is(&["CommandLine"]) => {
            format!("\"{image}\" -k group{} /id {}", skewed(random, 50), skewed(random, 100_000))
        }
        _ => image,
    }
}

/// Ten happen in a second.
pub(crate) fn event(serial: u64) -> String {
    let random = &mut StdRng::seed_from_u64(serial);
    let &(id, _, fields) = KINDS.choose_weighted(random, |kind| kind.1).expect("the shares are positive");
    let (provider, guid, channel) = if id < 100 { SYSMON } else { SECURITY };
    let [day, hour, minute, second] =
        [serial / 864_000 + 1, serial / 36_000 % 24, serial / 600 % 60, serial / 10 % 60];
    let time = format!(
        "2026-01-{day:02}T{hour:02}:{minute:02}:{second:02}.{}{:06}Z",
        serial % 10,
        random.random_range(0..1_000_000)
    );
    let mut event = format!(
        "<Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System><Provider Name='{provider}' \
         Guid='{{{guid}}}'/><EventID>{id}</EventID><Version>2</Version><Level>0</Level><Task>{}</Task><Opcode>0</Opcode>\
         <Keywords>0x8020000000000000</Keywords><TimeCreated SystemTime='{time}'/><EventRecordID>{serial}</EventRecordID>\
         <Correlation/><Execution ProcessID='{}' ThreadID='{}'/><Channel>{channel}</Channel>\
         <Computer>ws{:03}.corp.example</Computer><Security/></System><EventData>",
        12_544 + id % 7,
        4 * random.random_range(100..300),
        4 * random.random_range(100..3000),
        skewed(random, 300),
    );
    let user = skewed(random, 2000);
    for field in fields.split_whitespace() {
        write!(event, "<Data Name='{field}'>{}</Data>", value(field, &time, user, random))
            .expect("a string has room");
    }
    event + "</EventData></Event>"
}
