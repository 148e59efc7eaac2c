//! `intersects()`.

use netx_xpath::{Context, Document, Filter, Limits, Undecided};

const SQUARE: &str = "10,10 10,20 20,20 20,10 10,10";

fn meet(published: &str, wanted: &str) -> Result<bool, Undecided> {
    let limits = Limits::default();
    let xml = format!("<area><polygon/><polygon>nowhere</polygon><circle>{published}</circle></area>");
    let filter =
        Filter::compile(&format!("intersects(//polygon | //circle, '{wanted}')").as_str().into(), &limits);
    let context = Context::at(0, 2_000_000);
    filter.unwrap().matches(&Document::parse(xml.as_bytes(), &limits).unwrap(), &context)
}

#[test]
fn shapes_meet_where_they_share_a_point() {
    let fiji = "-15,175 -15,-175 -20,-175 -20,175";
    for (a, b, due) in [
        (SQUARE, "15,15", true),
        (SQUARE, "10,15", true),
        (SQUARE, "25,15 0", false),
        (SQUARE, "14, 14\n 14, 16\n 16, 16", true),
        (SQUARE, "14,0 14,30 15,30 15,0", true),
        (SQUARE, "19,22 22,19 22,22", false),
        // A degree of latitude is 111.2 km.
        (SQUARE, "21,15 112", true),
        (SQUARE, "21,15 110", false),
        (SQUARE, "15,15 5000", true),
        // London and Paris are 344 km apart.
        ("51.507,-0.128 200", "48.857,2.352 150", true),
        ("51.507,-0.128 200", "48.857,2.352 140", false),
        (fiji, "-17,179", true),
        (fiji, "-17,-179 0", true),
        (fiji, "-17,0", false),
        (fiji, "-17,-174.5 60", true),
        (fiji, "-16,-178 -16,-177 -17,-177", true),
        ("-90,-180 -90,180 90,180 90,-180", "1,2", true),
        ("70,0 70,120 70,-120", "85,-30", true),
        ("70,0 70,120 70,-120", "60,-30", false),
    ] {
        assert_eq!([meet(a, b), meet(b, a)], [Ok(due), Ok(due)], "{a} and {b}");
    }
}

#[test]
fn a_quoted_area_is_checked_and_a_huge_one_runs_out_of_work() {
    for bad in ["", "Paris", "91,0", "1,2 3,4", "1,2 -5", "1,2 NaN", "1 2 3"] {
        let filter =
            Filter::compile(&format!("intersects(//a, '{bad}')").as_str().into(), &Limits::default());
        assert!(filter.unwrap_err().to_string().contains("not an area"), "{bad}");
    }
    let zigzag = "0,0 1,1 ".repeat(2000);
    assert_eq!(meet(&zigzag, &zigzag), Err(Undecided::Overrun));
}

#[test]
fn georss_is_read_in_each_of_its_forms() {
    let ring = "<gml:exterior><gml:LinearRing><gml:posList>50 5 50 15 60 10 50 5</gml:posList></gml:LinearRing></gml:exterior>";
    let corners = "<gml:lowerCorner>50 5</gml:lowerCorner><gml:upperCorner>60 15</gml:upperCorner>";
    for (shape, path, near, far) in [
        ("<g:point>54.5 10.2</g:point>", "point", "54.4,10.1 14", "54.4,10.1 12"),
        ("<g:point>54.5 10.2</g:point><g:radius>14000</g:radius>", "point/text()", "54.4 10.1", "54.3 10.1"),
        ("<g:circle>54.5 10.2 14000</g:circle>", "circle", "54.4,10.1", "54.3,10.1"),
        ("<g:line>50 5 50 15 60 15</g:line>", "line", "50.01,10 5", "52,13 5"),
        ("<g:box>50 170 60 -170</g:box>", "box", "55,-175", "55,0"),
        ("<g:polygon>50, 5, 50, 15, 60, 10, 50, 5</g:polygon>", "polygon", "52,10", "59,14"),
        (&format!("<g:where><gml:Polygon>{ring}</gml:Polygon></g:where>"), "where", "52,10", "59,14"),
        (&format!("<gml:Polygon>{ring}</gml:Polygon>"), "posList", "52,10", "59,14"),
        (&format!("<gml:Envelope>{corners}</gml:Envelope>"), "Envelope", "59,14", "61,14"),
        ("<gml:Point><gml:pos>54.5 10.2 30</gml:pos></gml:Point>", "pos", "54.4,10.1 14", "54.4,10.1 12"),
        ("<Point><long>10.2</long><lat>54.5</lat></Point>", "Point", "54.4,10.1 14", "10.2,54.5 14"),
    ] {
        let item = crate::document(&format!(
            "<item xmlns:g='http://www.georss.org/georss' xmlns:gml='http://www.opengis.net/gml'>{shape}</item>"
        ));
        let meets = |area| crate::holds(&format!("intersects(//{path}, '{area}')"), &item);
        assert!(meets(near) && !meets(far), "{shape}");
    }
}

#[test]
fn a_cone_meets_an_events_circle_of_error() {
    let event = |ra: f64, dec: f64| {
        let at = |ra, dec| {
            format!(
                "<Position2D><Value2><C1>{ra}</C1><C2>{dec}</C2></Value2><Error2Radius>0.5</Error2Radius></Position2D>"
            )
        };
        crate::document(&format!(
            "<VOEvent><ObservatoryLocation>{}</ObservatoryLocation>{}</VOEvent>",
            at(100.0, 20.0),
            at(ra, dec)
        ))
    };
    for (cone, ra, dec, due) in [
        ("10, -5, 1", 10.0, -6.4, true),
        ("10, -5, 1", 10.0, -6.6, false),
        ("359.5, 0, 1", 0.9, 0.0, true),
        // Near a pole, right ascensions that are far apart are close.
        ("0, 89.5, 1", 180.0, 89.1, true),
        ("0, 60, 1", 3.2, 60.0, false),
        ("100, 20, 1", 10.0, 0.0, false),
    ] {
        assert_eq!(crate::holds(&format!("cone({cone})"), &event(ra, dec)), due, "{cone} and {ra}, {dec}");
    }
}

#[test]
fn a_cone_in_a_predicate_is_asked_of_each_node() {
    let events = crate::document(
        "<r><e/><e><Position2D><Value2><C1>10</C1><C2>5</C2></Value2></Position2D></e><e/></r>",
    );
    assert!(crate::holds("count(//e[cone(10, 5, 1)]) = 1", &events));
}
