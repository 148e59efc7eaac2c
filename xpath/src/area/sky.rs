//! Places on the sky as VOEvent writes them. The sky is a sphere too, so they are circles like those on the Earth.

use geo::Haversine;
use roxmltree::Node;

use super::{Area, place};
use crate::{Stop, work::Work};

/// All are in degrees.
pub(crate) fn cone(right_ascension: f64, declination: f64, radius: f64) -> Option<Area> {
    let centre = place(declination, right_ascension.rem_euclid(360.0)).filter(|_| radius >= 0.0)?;
    Some(Area::Circle(centre.into(), radius.min(180.0).to_radians() * Haversine.radius()))
}

/// The circle of error around an event, if a node is its `Position2D`. An observatory has one too.
#[inline]
pub(crate) fn position(node: Node, work: &Work) -> Result<Option<Area>, Stop> {
    if node.tag_name().name() != "Position2D" {
        return Ok(None);
    }
    work.spend(node.ancestors().count() + 3 * node.descendants().len() + node.range().len() / 4)?;
    if node.ancestors().any(|it| it.tag_name().name() == "ObservatoryLocation") {
        return Ok(None);
    }
    let degrees = |name| {
        let number: f64 =
            node.descendants().find(|it| it.tag_name().name() == name)?.text()?.trim().parse().ok()?;
        Some(if node.attribute("unit") == Some("rad") { number.to_degrees() } else { number })
    };
    let error = degrees("Error2Radius").filter(|&radius| radius >= 0.0).unwrap_or(0.0);
    Ok(degrees("C1")
        .zip(degrees("C2"))
        .and_then(|(right_ascension, declination)| cone(right_ascension, declination, error)))
}
