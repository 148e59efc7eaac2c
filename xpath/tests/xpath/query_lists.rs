//! Windows' QueryList.

use netx_xpath::{Context, Document, Filter, FilterSource, Limits, query_list};
use serde_json::json;

const LIST: &str = r#"<QueryList>
  <Query Id="0" Path="Security">
    <Select>*[System[EventID=1 or EventID=2]]</Select>
    <Select Path="system"><!-- services -->
      *[System[EventID=2]]
    </Select>
    <Suppress>*[System[EventID=2]]</Suppress>
  </Query>
  <Query Id="1">
    <Select Path="ForwardedEvents">*[System[EventID=3 and TimeCreated[@SystemTime&gt;='2026-01-01T00:00:00.000Z']]]</Select>
  </Query>
</QueryList>"#;

fn lines(list: &str) -> Result<Vec<usize>, String> {
    let filters = query_list(list.as_bytes(), &Limits::default());
    filters.map(|filters| filters.into_keys().collect()).map_err(|error| error.to_string())
}

#[test]
fn a_query_is_its_selects_less_its_suppresses_each_in_its_own_channel() {
    let limits = Limits::default();
    let declared = format!("<?xml version='1.0' encoding='UTF-16'?>{LIST}");
    let filter =
        Filter::compile(&FilterSource::from_json(&json!({ "query_list": declared })).unwrap(), &limits)
            .unwrap();
    for (channel, id, year, due) in [
        ("Security", 1, 2026, true),
        ("Application", 1, 2026, false),
        ("Security", 2, 2026, false),
        ("System", 2, 2026, true),
        ("Setup", 3, 2026, true),
        ("Setup", 3, 2025, false),
    ] {
        let event = format!(
            "<Event xmlns='urn:e'><System><EventID>{id}</EventID><Channel>{channel}</Channel>\
             <TimeCreated SystemTime='{year}-06-01T10:00:00.1234567Z'/></System></Event>"
        );
        let context = Context::at(0, limits.work_max);
        assert_eq!(
            filter.matches(&Document::parse(event.as_bytes(), &limits).unwrap(), &context),
            Ok(due),
            "{event}"
        );
    }
}

#[test]
fn it_is_found_in_a_view_and_in_a_forwarding_subscription() {
    assert_eq!(
        lines(&format!("<?xml version='1.0'?>\n<ViewerConfig>{LIST}</ViewerConfig>")),
        Ok(vec![3, 10])
    );
    let subscription =
        format!("<Subscription xmlns='urn:s'>\n<Query><![CDATA[\n{LIST}]]></Query></Subscription>");
    assert_eq!(lines(&subscription), Ok(vec![4, 11]));
}

#[test]
fn a_fault_names_its_query() {
    for (clause, cause) in [
        ("<Select>a) or (b</Select>", "line 2: "),
        ("<Select>*</Select><Supress>*</Supress>", "Supress is neither"),
        ("<Select Path='a\" or \"'>*</Select>", "quotation mark"),
        ("<Suppress>*</Suppress>", "no QueryList with a Select"),
    ] {
        let error = lines(&format!("<QueryList>\n<Query>{clause}</Query></QueryList>")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn comparisons_are_those_of_windows() {
    let event = crate::document(
        "<Event><System><Provider Name='Some-Provider' Guid='{54849625-5478-4994-A5BA-3E3B0328C30D}'/>\
         <EventID>4625</EventID><Keywords>0x8020000000000001</Keywords><Security UserID='S-1-5-18'/>\
         <TimeCreated SystemTime='2026-03-04T10:00:00.5000000Z'/></System><EventData>\
         <Data Name='Status'>0xc000006a</Data><Data Name='Logon'>0x00000000000003e7</Data><Data Name='Type'>3</Data>\
         <Data Name='Since'>2026-03-04T09:00:00.000Z</Data><Data Name='User'>Anna</Data></EventData></Event>",
    );
    for (test, due) in [
        ("System[Provider[@Name='some-provider' or @Name='x']]", true),
        ("System/Provider/@Name != 'SOME-PROVIDER'", false),
        ("System/Provider[@Guid='54849625-5478-4994-a5ba-3e3b0328c30d']", true),
        ("System/Provider[@Guid!='{54849625-5478-4994-a5ba-3e3b0328c30d}']", false),
        ("System[Keywords='0x8020000000000001' and Keywords > 0X8020000000000000]", true),
        ("System[Keywords=9232379236109516800]", false),
        ("System[band(Keywords,0x0020000000000000) and (EventID='0x1211')]", true),
        ("System/Security[@UserID='s-1-5-18']", true),
        ("System/TimeCreated/@SystemTime >= '2026-03-04T10:00:00.500Z'", true),
        ("'2026-03-04T11:00:00Z' &lt; System/TimeCreated/attribute::SystemTime", false),
        ("System[TimeCreated[timediff(@SystemTime) &lt;= 86400000]]", true),
        ("EventData[Data[@Name='Status']='0xC000006A' and Data[@Name='Logon']=999]", true),
        ("EventData[Data[@Name='Logon']!='999' or Data[@Name='Type']!=3]", false),
        ("EventData[Data[@Name='Since']='2026-03-04T09:00:00Z' and Data[@Name='Type']='0x3']", true),
        ("EventData[Data[@Name='User']!='2026-03-04T09:00:00Z']", false),
        ("EventData[Data[@Name='User']='anna' or Data[@Name='user']='Anna']", false),
    ] {
        let list = format!("<QueryList><Query><Select>*[{test}]</Select></Query></QueryList>");
        let filter =
            Filter::compile(&FilterSource::of_query_list(&list).unwrap(), &Limits::default()).unwrap();
        assert_eq!(filter.matches(&event, &crate::context()), Ok(due), "{test}");
    }
}
