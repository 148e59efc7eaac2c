//! Boxes around areas, for indexes. If two areas meet, a box of one overlaps a box of the other.

use geo::BoundingRect;

use super::{Area, METRES_A_DEGREE};

/// About 100 m. It covers rounding, and how far a great circle strays from a piece of an edge.
const MARGIN_DEGREES: f64 = 0.001;

/// A box of latitudes and longitudes, in degrees, which does not cross the 180th meridian.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// From south to north.
    pub latitudes: [f64; 2],
    /// From west to east.
    pub longitudes: [f64; 2],
}

impl Bounds {
    pub(super) const EARTH: Self = Self { latitudes: [-90.0, 90.0], longitudes: [-180.0, 180.0] };

    /// The boxes around the area that a text describes: one, two across the 180th meridian, or none for no area.
    pub fn of_text(text: &str) -> impl Iterator<Item = Self> + use<> {
        Area::read(text).into_iter().flat_map(|area| area.bounds())
    }

    /// The same for the arguments of `cone()`.
    pub fn of_cone([right_ascension, declination, radius]: [f64; 3]) -> impl Iterator<Item = Self> {
        super::sky::cone(right_ascension, declination, radius).into_iter().flat_map(|area| area.bounds())
    }

    fn around([south, north]: [f64; 2], [west, east]: [f64; 2]) -> [Option<Self>; 2] {
        let latitudes = [south - MARGIN_DEGREES, north + MARGIN_DEGREES];
        let width = east - west + 2.0 * MARGIN_DEGREES;
        let west = (west - MARGIN_DEGREES + 180.0).rem_euclid(360.0) - 180.0;
        let east = west + width;
        let between = |west, east| Some(Self { latitudes, longitudes: [west, east] });
        // A pole has every longitude.
        if width >= 360.0 || latitudes.iter().any(|latitude| latitude.abs() >= 90.0) {
            [between(-180.0, 180.0), None]
        } else if east >= 180.0 {
            [between(west, 180.0), between(-180.0, east - 360.0)]
        } else {
            [between(west, east), None]
        }
    }
}

impl Area {
    pub(super) fn bounds(&self) -> impl Iterator<Item = Bounds> + use<> {
        let boxes = match self {
            Self::Circle(centre, radius) => {
                let reach = (radius / METRES_A_DEGREE).min(180.0);
                // A circle that holds no pole is widest where a meridian touches it.
                let sine = reach.to_radians().sin() / centre.y().to_radians().cos();
                let across = sine.min(1.0).asin().to_degrees();
                Bounds::around(
                    [centre.y() - reach, centre.y() + reach],
                    [centre.x() - across, centre.x() + across],
                )
            }
            Self::Polygon(polygon) => polygon
                .bounding_rect()
                .map_or([None; 2], |it| Bounds::around([it.min().y, it.max().y], [it.min().x, it.max().x])),
        };
        boxes.into_iter().flatten()
    }
}
