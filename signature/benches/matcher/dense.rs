//! Workloads in which thousands of filters match each document.

use std::{collections::BTreeSet, fs};

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::{
    measure::{CONTEXT, Round, batch, compile, loaded, median_of, micros, parse},
    workload::FILTERS,
};

const NAMES: usize = 100;
const VALUES: usize = 20;

/// A recursive format: for each element, the children and the attributes that it may have.
struct Format(Vec<(Vec<usize>, Vec<usize>)>);

impl Format {
    fn new(rng: &mut StdRng) -> Self {
        let mut some = |count| Vec::from_iter((0..count).map(|_| rng.random_range(1..NAMES)));
        Self((0..NAMES).map(|name| (some(3 + name % 7), some(3))).collect())
    }

    fn element(&self, rng: &mut StdRng, name: usize, depth: usize) -> String {
        let (children, attributes) = &self.0[name];
        let attributes = BTreeSet::from_iter(attributes).into_iter();
        let attributes: String =
            attributes.map(|it| format!(" a{it}='{}'", rng.random_range(0..VALUES))).collect();
        let mut content = String::new();
        for &child in children.iter().filter(|_| depth < 5) {
            if rng.random_bool(if depth == 0 { 0.9 } else { 0.55 - depth as f64 * 0.07 }) {
                content += &self.element(rng, child, depth + 1);
            }
        }
        format!("<e{name}{attributes}>{content}</e{name}>")
    }

    /// Steps down from an element, each with the name that it passes. A fifth are `*`, and a fifth follow `//`.
    fn steps(&self, rng: &mut StdRng, mut name: usize, count: usize) -> Vec<(usize, String)> {
        let mut step = |_| {
            let levels = 1 + usize::from(rng.random_bool(0.2));
            (0..levels).for_each(|_| name = *self.0[name].0.choose(rng).unwrap());
            let test = if rng.random_bool(0.2) { "*".into() } else { format!("e{name}") };
            (name, "/".repeat(levels) + &test)
        };
        (0..count).map(&mut step).collect()
    }

    fn filter(&self, rng: &mut StdRng, predicates: usize, nested_paths: usize) -> String {
        let length = rng.random_range(1..=6);
        let mut steps = vec![(0, "/e0".into())];
        steps.extend(self.steps(rng, 0, length));
        for predicate in 0..predicates + nested_paths {
            let (name, step) = &mut steps[rng.random_range(0..=length)];
            *step += &if predicate < predicates {
                format!("[@a{} = {}]", self.0[*name].1.choose(rng).unwrap(), rng.random_range(0..VALUES))
            } else {
                let length = rng.random_range(1..=3);
                format!("[.{}]", String::from_iter(self.steps(rng, *name, length).into_iter().map(|it| it.1)))
            };
        }
        steps.into_iter().map(|(_, step)| step).collect()
    }
}

pub(crate) fn generated(rng: &mut StdRng) {
    let format = Format::new(rng);
    let documents = batch(200, || format.element(rng, 0, 0));
    heading();
    let kinds = [("paths", 0, 0), ("a predicate", 1, 0), ("a nested path", 0, 1), ("two of each", 2, 2)];
    for (name, predicates, nested_paths) in kinds {
        let mut seen = BTreeSet::new();
        let filters = std::iter::repeat_with(|| format.filter(rng, predicates, nested_paths));
        row(name, &documents, &Vec::from_iter(filters.filter(|it| seen.insert(it.clone())).take(FILTERS)));
    }
}

pub(crate) fn files(folder: &str, filters: &str) {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "xml"));
    let documents = Vec::from_iter(paths.map(|path| netx_xpath::text(&fs::read(path).unwrap()).unwrap()));
    heading();
    row(
        "from files",
        &documents,
        &Vec::from_iter(fs::read_to_string(filters).unwrap().lines().map(String::from)),
    );
}

fn heading() {
    println!(
        "{:32}{:>10}{:>16}{:>12}{:>24}",
        "", "matches", "µs a document", "x parsing", "x each match alone"
    );
}

/// The last column is the time over that of a perfect index with no sharing, which evaluates just the matches.
fn row(name: &str, documents: &[String], filters: &[String]) {
    let matcher = loaded(filters.iter().cloned());
    let rounds = Vec::from_iter((0..9).map(|_| Round::run(&matcher, documents)));
    let compiled = Vec::from_iter(filters.iter().map(|filter| compile(filter)));
    let mut matches = 0;
    let mut alone = 0.0;
    for document in documents.iter().map(|xml| parse(xml)) {
        let found = matcher.matches(&document, &CONTEXT);
        matches += found.len();
        alone += micros(|| {
            assert!(found.iter().all(|&(key, _)| compiled[key].matches(&document, &CONTEXT).unwrap()))
        });
    }
    let count = documents.len() as f64;
    let time = median_of(&rounds, |round| round.matching);
    let ratio = median_of(&rounds, Round::ratio);
    println!("{name:32}{:10.1}{time:16.0}{ratio:12.1}{:24.3}", matches as f64 / count, time * count / alone);
}
