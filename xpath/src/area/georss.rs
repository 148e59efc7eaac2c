//! GeoRSS in its three forms: simple, GML and the W3C's `lat` and `long`.

use geo::{Coord, Rect};
use roxmltree::Node;

use super::{Area, place};
use crate::{Stop, work::Work};

/// Elements that hold a shape, or that are its coordinates.
const WRAPPERS: [&str; 2] = ["where", "geometry"];
const PARTS: [&str; 7] = ["pos", "posList", "coordinates", "lowerCorner", "upperCorner", "lat", "long"];

fn name<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

fn numbers(text: &str) -> impl Iterator<Item = Option<f64>> {
    text.split(|c: char| c.is_whitespace() || c == ',').filter(|it| !it.is_empty()).map(|it| it.parse().ok())
}

fn corners(numbers: &[f64]) -> Option<Vec<Coord>> {
    let (pairs, []) = numbers.as_chunks() else { return None };
    pairs.iter().map(|&[latitude, longitude]| place(latitude, longitude)).collect()
}

/// A point or a polygon, by how many numbers a text has.
pub(super) fn unnamed(text: &str) -> Option<Area> {
    let corners = corners(&numbers(text).collect::<Option<Vec<_>>>()?)?;
    match corners[..] {
        [point] => Some(Area::Circle(point.into(), 0.0)),
        [_, _, _, ..] => Some(Area::polygon(corners)),
        _ => None,
    }
}

/// The shape that a node is, holds or is a part of.
pub(super) fn read(node: Node, work: &Work) -> Result<Option<Area>, Stop> {
    let shape = match node.ancestors().find(|node| !node.is_text() && !PARTS.contains(&name(*node))) {
        Some(wrapper) if WRAPPERS.contains(&name(wrapper)) => wrapper.first_element_child(),
        shape => shape,
    };
    shape.map_or(Ok(None), |shape| read_shape(shape, work))
}

/// The element itself if it has a shape's name, or its parent if it is a `lat`. No other node is a shape.
#[inline]
pub(super) fn shape_marked_by<'a, 'x>(element: Node<'a, 'x>) -> Option<Node<'a, 'x>> {
    match name(element) {
        "point" | "Point" | "circle" | "box" | "Envelope" | "line" | "LineString" | "polygon" | "Polygon"
        | "LinearRing" => Some(element),
        "lat" => element.parent(),
        _ => None,
    }
}

pub(super) fn read_shape(shape: Node, work: &Work) -> Result<Option<Area>, Stop> {
    // Each of a shape's parts reads all of it.
    work.spend(shape.descendants().len())?;
    let texts = shape.descendants().filter(Node::is_text).filter_map(|node| node.text());
    work.spend(texts.map(str::len).sum::<usize>() / 2)?;
    Ok(of_shape(shape, work)?.or_else(|| of_lat_and_long(shape)))
}

fn of_shape(shape: Node, work: &Work) -> Result<Option<Area>, Stop> {
    // A polygon's holes count as a part of it.
    let outline = shape.descendants().find(|node| name(*node) == "LinearRing").unwrap_or(shape);
    let texts = outline.descendants().filter(Node::is_text).filter_map(|node| node.text());
    let Some(numbers) = texts.flat_map(numbers).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let is_georss = shape.tag_name().namespace().is_some_and(|uri| uri.contains("georss"));
    let circle =
        |y, x, metres: f64| Some(Area::Circle(place(y, x).filter(|_| metres >= 0.0)?.into(), metres));
    Ok(match (name(shape), &numbers[..]) {
        ("point", &[y, x]) if is_georss => circle(y, x, radius_beside(shape, work)?),
        // A third number is the height.
        ("point", &[y, x]) | ("Point", &[y, x] | &[y, x, _]) if child(shape, "lat").is_none() => {
            circle(y, x, 0.0)
        }
        // CAP has a circle too, in kilometres.
        ("circle", &[y, x, radius]) => circle(y, x, if is_georss { radius } else { radius * 1000.0 }),
        ("box" | "Envelope", [_, _, _, _]) => corners(&numbers).map(|it| rectangle(it[0], it[1])),
        ("line" | "LineString", [_, _, _, _, ..]) => {
            corners(&numbers).map(|it| Area::polygon(it.iter().chain(it.iter().rev()).copied().collect()))
        }
        ("polygon" | "Polygon" | "LinearRing", [_, _, _, _, _, _, ..]) => {
            corners(&numbers).map(Area::polygon)
        }
        _ => None,
    })
}

fn child<'a, 'x>(parent: Node<'a, 'x>, wanted: &str) -> Option<Node<'a, 'x>> {
    parent.children().find(|node| name(*node) == wanted)
}

fn number_in(parent: Node, wanted: &str) -> Option<f64> {
    child(parent, wanted)?.text()?.trim().parse().ok()
}

fn radius_beside(point: Node, work: &Work) -> Result<f64, Stop> {
    let Some(parent) = point.parent() else { return Ok(0.0) };
    work.spend(parent.children().count())?;
    Ok(number_in(parent, "radius").filter(|metres| *metres >= 0.0).unwrap_or(0.0))
}

fn of_lat_and_long(parent: Node) -> Option<Area> {
    Some(Area::Circle(place(number_in(parent, "lat")?, number_in(parent, "long")?)?.into(), 0.0))
}

/// It runs east from its lower corner, across the 180th meridian if need be.
fn rectangle(lower: Coord, upper: Coord) -> Area {
    let east = if upper.x < lower.x { upper.x + 360.0 } else { upper.x };
    Area::Polygon(Rect::new(lower, Coord { x: east, ..upper }).to_polygon())
}
