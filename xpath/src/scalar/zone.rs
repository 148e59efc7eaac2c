//! The names of time zones.

/// How many minutes the zone is ahead of UTC.
///
/// A name that several large regions use, such as IST or AST, is left out. RFC 2822 gives CST, EST, MST and
/// PST to North America, and says that single letters other than Z cannot be trusted.
pub(super) fn offset_minutes(name: &str) -> Option<i64> {
    const HOUR: i64 = 60;
    Some(match name.to_ascii_uppercase().as_str() {
        "HST" => -10 * HOUR,
        "AKST" | "HDT" => -9 * HOUR,
        "AKDT" | "PST" => -8 * HOUR,
        "MST" | "PDT" => -7 * HOUR,
        "CST" | "MDT" => -6 * HOUR,
        "CDT" | "COT" | "EST" | "PET" => -5 * HOUR,
        "CLT" | "EDT" => -4 * HOUR,
        "NST" => -3 * HOUR - 30,
        "ADT" | "ART" | "BRT" | "CLST" | "UYT" => -3 * HOUR,
        "NDT" => -2 * HOUR - 30,
        "BRST" => -2 * HOUR,
        "GMT" | "UT" | "UTC" | "WET" | "Z" => 0,
        "BST" | "CET" | "MET" | "MEZ" | "WAT" | "WEST" => HOUR,
        "CAT" | "CEDT" | "CEST" | "EET" | "MEST" | "MESZ" | "SAST" => 2 * HOUR,
        "EAT" | "EEST" | "IDT" | "MSK" | "TRT" => 3 * HOUR,
        "IRST" => 3 * HOUR + 30,
        "MSD" => 4 * HOUR,
        "PKT" => 5 * HOUR,
        "NPT" => 5 * HOUR + 45,
        "ICT" | "WIB" => 7 * HOUR,
        "AWST" | "HKT" | "MYT" | "PHT" | "SGT" | "WITA" => 8 * HOUR,
        "JST" | "KST" | "WIT" => 9 * HOUR,
        "ACST" => 9 * HOUR + 30,
        "AEST" | "CHST" => 10 * HOUR,
        "ACDT" => 10 * HOUR + 30,
        "AEDT" => 11 * HOUR,
        "NZST" => 12 * HOUR,
        "NZDT" => 13 * HOUR,
        _ => return None,
    })
}
