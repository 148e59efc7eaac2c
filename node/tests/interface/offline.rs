//! The commands that need no running node.

use std::{fs, io::Write, path::Path};

use serde_json::json;

use crate::support::{Ran, command, folder_with, objects, run};

fn netx(folder: impl AsRef<Path>, words: &[&str]) -> Ran {
    run(command(folder.as_ref(), words), b"")
}

#[test]
fn match_reads_files_folders_and_standard_input_in_order() {
    let files =
        [("in/b.xml", "<a/>"), ("in/a/deep.XML", "<a/>"), ("in/other.xml", "<b/>"), ("in/notes.txt", "<a/>")];
    let folder = folder_with(&files);
    let ran = run(command(folder.path(), &["match", "/a", "in", "-", "in/notes.txt", "in/b.xml"]), b"<a/>");
    assert_eq!(ran.result(), (0, "in/a/deep.XML\nin/b.xml\n-\nin/notes.txt\nin/b.xml\n"));
    assert_eq!(netx(&folder, &["match", "/c", "in"]).result(), (1, ""));
}

#[test]
fn a_bad_file_is_named_and_the_rest_are_still_read() {
    let folder = folder_with(&[("bad.xml", "<a>\n<b></a>"), ("good.xml", "<a/>"), ("none/notes.txt", "")]);
    let ran = netx(&folder, &["match", "/a", "bad.xml", "absent.xml", "none", "good.xml"]);
    assert_eq!(ran.stdout, "good.xml\n");
    for cause in ["bad.xml: line 2", "absent.xml: ", "none: there is no *.xml"] {
        ran.assert_fails(cause);
    }
}

#[test]
fn a_filters_file_gives_the_same_line_numbers_however_it_was_saved() {
    let folder = folder_with(&[("a.xml", "<r xmlns='urn:x'><a>Zürich</a></r>")]);
    let clean = "# towns\n//a = 'Zürich'\n\n{\"xpath\": \"/r\", \"strict\": true}\n  /x:r \n";
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 5] = [
        clean.into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        utf16(&clean.replace('\n', "\r\n")),
    ];
    let words = ["--json", "match", "--ns", "x=urn:x", "-f", "filters", "a.xml"];
    for form in forms {
        fs::write(folder.path().join("filters"), form).unwrap();
        assert_eq!(objects(&netx(&folder, &words).stdout), [json!({ "path": "a.xml", "matches": [2, 5] })]);
    }
    for (filters, cause) in [
        (&b"/r\n//a = 'Z\xfcrich'"[..], "filters, line 2: this is not UTF-8"),
        (b"/r\n\n/r[", "filters, line 3: "),
        (b"{\"xpath\": \"/r\", \"stict\": true}", "line 1: unknown field \"stict\""),
        (b"# nothing\n", "there is no filter"),
    ] {
        fs::write(folder.path().join("filters"), filters).unwrap();
        netx(&folder, &words).assert_fails(cause);
    }
}

#[test]
fn limits_are_options_and_an_overrun_is_not_taken_for_a_miss() {
    let folder = folder_with(&[("a.xml", &format!("<r>{}</r>", "<a/>".repeat(100)))]);
    netx(&folder, &["match", "--document-bytes-max", "100", "/r", "a.xml"])
        .assert_fails("limit of 100 bytes");
    let ran = netx(&folder, &["match", "--json", "--work-max", "50", "count(//a) = 100", "a.xml"]);
    assert_eq!(
        (ran.status, objects(&ran.stdout)),
        (3, vec![json!({ "path": "a.xml", "matches": [], "overrun": [1] })])
    );
}

#[cfg(unix)]
#[test]
fn a_file_name_stays_text() {
    let name = "two\nlines \u{1b}[2J.xml";
    let folder = folder_with(&[(name, "<a/>")]);
    assert_eq!(netx(&folder, &["match", "/a", name]).stdout, "two\\nlines \\u{1b}[2J.xml\n");
    assert_eq!(objects(&netx(&folder, &["match", "--json", "/a", name]).stdout)[0]["path"], name);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let mut child = command(&std::env::temp_dir(), &["match", "/a", "-"]).spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(b"<a/>").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn explain_names_the_step_that_selects_nothing() {
    let folder = folder_with(&[("a.xml", "<alert><info/></alert>")]);
    let ran = netx(&folder, &["explain", "/alert/info/severity", "a.xml"]);
    assert!(ran.status == 0 && ran.stdout.contains("`/alert/info/severity` selects nothing"), "{ran:?}");
    let report =
        objects(&netx(&folder, &["explain", "--json", "--verbose", "/alert/info", "a.xml"]).stdout).remove(0);
    assert_eq!(report["matches"], true);
    assert!(report["polynomials"].as_str().unwrap().contains("remainder"));
}

#[test]
fn a_command_without_a_node_says_so_and_a_mistyped_ticket_is_not_quoted() {
    let folder = folder_with(&[]);
    netx(&folder, &["--dir", "data", "status"]).assert_fails("no node is running on the data folder data");
    let ran = netx(&folder, &["node", "--dir", "data", "--join", "netx1-secretsecret"]);
    ran.assert_fails("ticket");
    assert!(!ran.stderr.contains("secretsecret") && !folder.path().join("data").exists());
}

#[test]
fn the_demo_delivers_its_samples_down_trees_of_two_levels() {
    let ran = netx(std::env::temp_dir(), &["demo", "--json"]);
    assert_eq!(ran.status, 0, "{ran:?}");
    let reports = objects(&ran.stdout);
    assert_eq!(reports.iter().map(|report| report["found"].clone()).collect::<Vec<_>>(), [2, 1, 3]);
    for report in reports {
        assert!(report["delivered"].as_object().unwrap().values().all(|count| *count == report["found"]));
        let edges = report["trees"][0]["edges"].as_array().unwrap();
        assert!(edges.iter().any(|edge| edge[0] != "publisher"), "{report}");
    }
}

#[test]
fn a_filters_file_may_be_a_query_list_in_utf_16_or_carry_notes() {
    let event = |channel| format!("<Event><System><Channel>{channel}</Channel></System></Event>");
    let notes = r#"{"xpath": "*[System]", "source": "a vendor", "comment": "all"}"#;
    let folder = folder_with(&[("a.xml", &event("Security")), ("b.xml", &event("System")), ("notes", notes)]);
    let list = "\u{feff}<QueryList>\r\n<Query><Select Path='Security'>*</Select></Query></QueryList>";
    std::fs::write(
        folder.path().join("list"),
        Vec::from_iter(list.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    let matching =
        |filters| run(command(folder.path(), &["match", "-f", filters, "a.xml", "b.xml"]), b"").stdout;
    assert_eq!([matching("list"), matching("notes")], ["a.xml\n", "a.xml\nb.xml\n"]);
}
