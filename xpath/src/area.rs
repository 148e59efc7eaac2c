//! Places on the Earth as CAP and GeoRSS write them, and whether two of them meet.

mod bounds;
mod georss;
mod search;
pub(crate) mod sky;

use geo::{
    BoundingRect, Closest, Coord, Distance, Haversine, HaversineClosestPoint, Intersects, Line, Point,
    Polygon, Translate,
};
use roxmltree::Node;

pub use self::bounds::Bounds;
pub(crate) use self::search::bounds_in;
use crate::{Stop, work::Work};

/// An edge is straight in latitude and longitude. A piece of this many degrees is within metres of a great circle.
const PIECE_DEGREES: f64 = 0.25;

/// The work of finding the distance to one such piece.
const PIECE_WORK: usize = 200;

/// No degree of latitude is shorter.
const METRES_A_DEGREE: f64 = 110_000.0;

pub(crate) enum Area {
    /// A centre, and a radius in metres.
    Circle(Point, f64),
    /// Its longitudes run on past 180 where it crosses that meridian.
    Polygon(Polygon),
}

fn coordinates(pair: &str) -> Option<Coord> {
    let (latitude, longitude) = pair.split_once(',')?;
    place(latitude.parse().ok()?, longitude.parse().ok()?)
}

fn place(y: f64, x: f64) -> Option<Coord> {
    (y.abs() <= 90.0 && x.abs() <= 360.0).then_some(Coord { x, y })
}

impl Area {
    /// Reads a text alone.
    pub(crate) fn read(text: &str) -> Option<Self> {
        Self::of_cap(text).or_else(|| georss::unnamed(text))
    }

    /// Reads a node that has this text. GeoRSS tells its shapes apart by their names.
    pub(crate) fn of_node(node: Node, text: &str, work: &Work) -> Result<Option<Self>, Stop> {
        Ok(georss::read(node, work)?.or_else(|| Self::of_cap(text)))
    }

    /// Reads `lat,lon`, `lat,lon radius_km`, or three or more of `lat,lon`.
    fn of_cap(text: &str) -> Option<Self> {
        let text = Vec::from_iter(text.split(',').map(str::trim)).join(",");
        let words = Vec::from_iter(text.split_whitespace());
        match words[..] {
            [] => None,
            [point] => Some(Self::Circle(coordinates(point)?.into(), 0.0)),
            [centre, radius] => {
                let radius = radius.parse::<f64>().ok().filter(|km| (0.0..f64::INFINITY).contains(km))?;
                Some(Self::Circle(coordinates(centre)?.into(), radius * 1000.0))
            }
            _ => words.into_iter().map(coordinates).collect::<Option<_>>().map(Self::polygon),
        }
    }

    /// Each edge goes the short way round, except one that spans the whole map.
    fn polygon(corners: Vec<Coord>) -> Self {
        let first = corners[0];
        let mut ring = vec![corners[0]];
        let mut turns = 0.0;
        for (from, to) in corners.iter().zip(corners[1..].iter().chain([&first])) {
            let step = to.x - from.x;
            if step.abs() > 180.0 && step.abs() != 360.0 {
                turns -= (step / 360.0).round();
            }
            ring.push(Coord { x: to.x + 360.0 * turns, y: to.y });
        }
        if turns != 0.0 {
            // It goes round a pole.
            let y = 90_f64.copysign(corners.iter().map(|corner| corner.y).sum());
            ring.extend([Coord { x: first.x + 360.0 * turns, y }, Coord { x: first.x, y }]);
        }
        Self::Polygon(Polygon::new(ring.into(), Vec::new()))
    }

    pub(crate) fn meets(&self, other: &Self, work: &Work) -> Result<bool, Stop> {
        match (self, other) {
            (&Self::Circle(a, a_radius), &Self::Circle(b, b_radius)) => {
                work.spend(PIECE_WORK).map(|()| Haversine.distance(a, b) <= a_radius + b_radius)
            }
            (Self::Polygon(polygon), &Self::Circle(centre, radius))
            | (&Self::Circle(centre, radius), Self::Polygon(polygon)) => {
                work.spend(8 * corners(polygon))?;
                Ok(TURNS.iter().any(|&turn| polygon.intersects(&centre.translate(turn, 0.0)))
                    || is_near_an_edge(polygon, centre, radius, work)?)
            }
            (Self::Polygon(a), Self::Polygon(b)) => {
                work.spend(8 * (corners(a) + corners(b)))?;
                for b in TURNS.map(|turn| b.translate(turn, 0.0)) {
                    if a.bounding_rect().zip(b.bounding_rect()).is_some_and(|(a, b)| a.intersects(&b)) {
                        work.spend(corners(a).saturating_mul(corners(&b)))?;
                        if a.intersects(&b) {
                            return Ok(true);
                        }
                    }
                }
                Ok(false)
            }
        }
    }
}

/// The same place has several longitudes.
const TURNS: [f64; 3] = [0.0, 360.0, -360.0];

fn corners(polygon: &Polygon) -> usize {
    polygon.exterior().0.len()
}

fn is_near_an_edge(polygon: &Polygon, centre: Point, radius: f64, work: &Work) -> Result<bool, Stop> {
    let reach = radius / METRES_A_DEGREE;
    let is_level = |edge: &Line| {
        (edge.start.y.min(edge.end.y) - reach..=edge.start.y.max(edge.end.y) + reach).contains(&centre.y())
    };
    for edge in polygon.exterior().lines().filter(|edge| radius > 0.0 && is_level(edge)) {
        let count = (edge.dx().abs().max(edge.dy().abs()) / PIECE_DEGREES).ceil().max(1.0);
        work.spend((count as usize).saturating_mul(PIECE_WORK))?;
        let at = |piece: usize| edge.start + edge.delta() * (piece as f64 / count);
        let is_near = |piece| match Line::new(at(piece), at(piece + 1)).haversine_closest_point(&centre) {
            Closest::SinglePoint(nearest) => Haversine.distance(nearest, centre) <= radius,
            Closest::Intersection(_) => true,
            Closest::Indeterminate => Haversine.distance(at(piece).into(), centre) <= radius,
        };
        if (0..count as usize).any(is_near) {
            return Ok(true);
        }
    }
    Ok(false)
}
