//! Alerts of about 2 KB, and filters of each common shape over them.

use rand::{RngExt, rngs::StdRng};

/// One alert with `infos` blocks of about 2 KB, each in one of `zones` zones.
pub(crate) fn alert(rng: &mut StdRng, zones: usize, infos: usize) -> String {
    let infos: String = (0..infos).map(|_| info(rng, zones)).collect();
    let identifier = rng.random::<u32>();
    format!("<alert><identifier>A{identifier}</identifier><status>Actual</status>{infos}</alert>")
}

fn info(rng: &mut StdRng, zones: usize) -> String {
    let words: Vec<_> = (0..110).map(|_| word(rng.random_range(0..WORDS))).collect();
    let parameter =
        |n| format!("<parameter><name>p{n}</name><value>{}</value></parameter>", rng.random_range(0..999));
    let parameters: String = (0..10).map(parameter).collect();
    format!(
        "<info><event>E{}</event><magnitude>{:.1}</magnitude><description>{}</description>{parameters}\
         <web>https://example.org/{}/latest</web>\
         <area><zone>Z{}</zone><lat>{:.3}</lat><lon>{:.3}</lon></area></info>",
        rng.random_range(0..40),
        rng.random_range(0.0..10.0),
        words.join(" "),
        rng.random_range(0..zones),
        rng.random_range(0..zones),
        rng.random_range(-90.0..90.0),
        rng.random_range(-180.0..180.0),
    )
}

const WORDS: usize = 5_000_000;

/// A word of 6 to 10 letters.
fn word(number: usize) -> String {
    let digits =
        std::iter::successors(Some((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)), |n| Some(n / 26));
    digits.take(6 + number % 5).map(|digit| char::from(b'a' + (digit % 26) as u8)).collect()
}

/// A Windows event of about 2 KB.
fn event(rng: &mut StdRng, values: usize) -> String {
    let data = |n| {
        format!(
            "<Data Name='Field{n}'>S-1-5-21-3623811015-3361044348-{}</Data>",
            rng.random_range(0..values * 2)
        )
    };
    let data: String = (0..25).map(data).collect();
    format!(
        "<Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System>\
         <Provider Name='Microsoft-Windows-Security-Auditing'/><EventID>{}</EventID><Level>0</Level>\
         <Channel>Security</Channel><Computer>host{}</Computer></System><EventData>{data}</EventData></Event>",
        rng.random_range(4600..4700),
        rng.random_range(0..1000),
    )
}

/// An alert whose area is a polygon of twelve corners, half a degree across.
fn alert_with_polygon(rng: &mut StdRng) -> String {
    let (lat, lon) = place(rng);
    let corner = |hour: u8| {
        let (sine, cosine) = (f64::from(hour) * std::f64::consts::TAU / 12.0).sin_cos();
        format!("{:.4},{:.4}", lat + sine / 4.0, lon + cosine / 4.0)
    };
    let polygon = Vec::from_iter((0..=12).map(corner)).join(" ");
    alert(rng, FILTERS, 1).replace("</area>", &format!("<polygon>{polygon}</polygon></area>"))
}

fn place(rng: &mut StdRng) -> (f64, f64) {
    (rng.random_range(-60.0..70.0), rng.random_range(-179.0..179.0))
}

/// Keyword filters and their documents draw on this many words.
const COMMON_WORDS: usize = 10_000;

fn alert_of_common_words(rng: &mut StdRng) -> String {
    let words = Vec::from_iter((0..40).map(|_| word(rng.random_range(0..COMMON_WORDS)))).join(" ");
    alert(rng, FILTERS, 1).replace("</area>", &format!("<areaDesc>{words}</areaDesc></area>"))
}

/// Four filters a zone, of which a document in that zone matches about two.
pub(crate) fn zone_filter(n: usize) -> String {
    format!("//info[area/zone='Z{}' and magnitude > {}]", n / 4, 2 + n % 4 * 2)
}

pub(crate) struct Shape {
    pub(crate) name: &'static str,
    pub(crate) filter: fn(&mut StdRng, usize) -> String,
    pub(crate) document: fn(&mut StdRng) -> String,
}

/// Filters in each shape.
pub(crate) const FILTERS: usize = 100_000;

pub(crate) const SHAPES: &[Shape] = &[
    Shape {
        name: "equalities",
        filter: |_, n| {
            format!("/alert[status='Actual']/info[area/zone='Z{}' and event='E{}']", n / 40, n % 40)
        },
        document: |rng| alert(rng, FILTERS / 40, 1),
    },
    Shape {
        name: "latitude and longitude boxes",
        filter: |rng, _| {
            let lat = rng.random_range(-90.0..90.0);
            let lon = rng.random_range(-180.0..180.0);
            let north = lat + rng.random_range(0.1..2.0);
            let east = lon + rng.random_range(0.1..2.0);
            format!("//area[lat >= {lat:.2} and lat < {north:.2} and lon >= {lon:.2} and lon < {east:.2}]")
        },
        document: |rng| alert(rng, FILTERS, 1),
    },
    Shape {
        name: "areas",
        filter: |rng, _| {
            let (lat, lon) = place(rng);
            format!("intersects(//polygon | //circle, '{lat:.2},{lon:.2} 20')")
        },
        document: alert_with_polygon,
    },
    Shape {
        name: "areas, or an alert with none",
        filter: |rng, _| {
            let (lat, lon) = place(rng);
            let shapes = "//polygon | //circle";
            format!("intersects({shapes}, '{lat:.2},{lon:.2} 20') or not(({shapes})[normalize-space()])")
        },
        document: alert_with_polygon,
    },
    Shape {
        name: "two words",
        filter: |rng, _| {
            let words = [(); 2].map(|()| word(rng.random_range(0..COMMON_WORDS))).join(" ");
            serde_json::json!({ "xpath": "/*", "words": words }).to_string()
        },
        document: alert_of_common_words,
    },
    Shape {
        name: "contains",
        filter: |_, n| format!("//info[contains(description, '{}')]", word(n)),
        document: |rng| alert(rng, FILTERS, 1),
    },
    Shape {
        name: "starts-with",
        filter: |_, n| format!("//info[starts-with(web, 'https://example.org/{n}/')]"),
        document: |rng| alert(rng, FILTERS, 1),
    },
    Shape {
        name: "// and *",
        filter: |_, n| match n % 4 {
            0 => format!("//*[. = 'Z{}']", n / 4),
            1 => format!("/*/*//zone[. = 'Z{}']", n / 4),
            2 => format!("//info/*[* = 'Z{}']", n / 4),
            _ => format!("//*/extension{}//*", n / 4),
        },
        document: |rng| alert(rng, FILTERS / 4, 1),
    },
    Shape {
        name: "or lists of 20",
        filter: |rng, _| {
            let terms: Vec<_> =
                (0..20).map(|_| format!("zone='Z{}'", rng.random_range(0..FILTERS * 10))).collect();
            format!("//area[{}]", terms.join(" or "))
        },
        document: |rng| alert(rng, FILTERS * 10, 1),
    },
    Shape {
        name: "Data[@Name='x']='y'",
        filter: |_, n| {
            format!("*[EventData[Data[@Name='Field{}']='S-1-5-21-3623811015-3361044348-{}']]", n % 25, n / 5)
        },
        document: |rng| event(rng, FILTERS / 5),
    },
    Shape {
        name: "one filter for everyone",
        filter: |_, _| "//info[event='E7' and magnitude > 9.9]".into(),
        document: |rng| alert(rng, FILTERS, 1),
    },
    Shape {
        name: "name and value as siblings",
        filter: |_, n| format!("//parameter[name='p{}' and value='{}']", n % 10, n / 10),
        document: |rng| alert(rng, FILTERS, 1),
    },
];
