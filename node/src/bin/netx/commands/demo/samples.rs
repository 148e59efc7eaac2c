//! What the demo uses when it is given nothing. Every alert, place and figure in them is made up.

pub(super) const FILTERS: [&str; 3] = [
    "/alert[status = 'Actual']/info[severity = 'Severe' or severity = 'Extreme']",
    "//earthquake[magnitude >= 6 and depth < 70]",
    "//area[contains(areaDesc, 'Northmere')] | //region[contains(., 'Northmere')]",
];

macro_rules! samples {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("samples/", $name)))),*] };
}

pub(super) const DOCUMENTS: [(&str, &[u8]); 7] = samples![
    "flood-warning.xml",
    "fog-advisory.xml",
    "siren-test.xml",
    "storm-warning.xml",
    "quake-shallow.xml",
    "quake-deep.xml",
    "quake-minor.xml"
];
