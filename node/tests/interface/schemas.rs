//! Validation by XML Schema.

use netx::{Config, Schemas};

use crate::support::{Site, folder_with};

const NOTE: &str = "<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema'><xs:include schemaLocation='types.xsd'/>
    <xs:element name='note'><xs:complexType><xs:sequence><xs:element name='level' type='level'/></xs:sequence></xs:complexType></xs:element>
    </xs:schema>";
const TYPES: &str = "<xs:schema xmlns:xs='http://www.w3.org/2001/XMLSchema'><xs:simpleType name='level'>
    <xs:restriction base='xs:string'><xs:enumeration value='high'/></xs:restriction></xs:simpleType></xs:schema>";
const VALID: &str = "<note><level>high</level></note>";
const INVALID: &str = "<?xml version='1.0'?>\n<note>\n<level>huge</level></note>";

#[tokio::test]
async fn the_command_refuses_an_invalid_file_by_line_and_publishes_the_rest() {
    let files = folder_with(&[
        ("xsd/note.xsd", NOTE),
        ("xsd/types.xsd", TYPES),
        ("bad.xml", INVALID),
        ("good.xml", VALID),
    ]);
    let ran = Site::start()
        .await
        .netx(files.path(), &["pub", "--schema", "xsd/note.xsd", "bad.xml", "good.xml"])
        .await;
    ran.assert_fails("line 3");
    assert!(
        ran.stderr.contains("huge")
            && ran.stdout.trim().ends_with("good.xml")
            && ran.stdout.lines().count() == 1,
        "{ran:?}"
    );
}

#[tokio::test]
async fn a_node_requires_it_of_one_root_however_that_is_published() {
    let files = folder_with(&[("note.xsd", NOTE), ("types.xsd", TYPES)]);
    let mut config = Config::default();
    config.schemas.require(Some("note"), files.path().join("note.xsd")).unwrap();
    let site = Site::start_with(config, None).await;
    for (xml, status) in [(VALID, 201), (INVALID, 400), ("<other/>", 201)] {
        assert_eq!(site.call("POST /v1/documents", xml).await.0, status, "{xml}");
    }
    let (_, line) = site.call("POST /v1/documents/batch?split=note", "<all><note/></all>").await;
    assert_eq!(line["error"]["code"], "bad_document");
}

#[test]
fn an_import_from_beyond_the_schemas_folder_is_refused() {
    for location in ["../types.xsd", "http://127.0.0.1:1/types.xsd"] {
        let files =
            folder_with(&[("xsd/note.xsd", &NOTE.replace("types.xsd", location)), ("types.xsd", TYPES)]);
        let refusal = Schemas::default().require(None, files.path().join("xsd/note.xsd")).unwrap_err();
        assert!(refusal.to_string().contains("only files in its own folder"), "{refusal}");
    }
}
