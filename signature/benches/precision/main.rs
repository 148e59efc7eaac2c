//! How many candidates are matches, on your own documents and filters. Fails if a match is no candidate.
//!
//! `cargo bench -p netx-signature --bench precision -- FOLDER [FILTERS...]`, with absolute paths. A file of
//! filters has one a line, bare or as JSON. The first row is of filters drawn from the documents themselves.

mod twigs;

use std::{collections::BTreeSet, error::Error, fs, hint::black_box};

use cpu_time::ThreadTime;
use netx_signature::{Divisor, DocumentSignature, FilterSignature, IndexEntry, Matcher, ProfileIndex};
use netx_xpath::{Context, Document, Filter, FilterSource, Limits, roxmltree};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CONTEXT: Context = Context::at(0, u64::MAX);

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let Some((folder, lists)) = arguments.split_first() else {
        println!("precision needs a folder of XML documents");
        return Ok(());
    };
    let documents = read_documents(folder)?;
    let signatures: Vec<_> = documents.iter().map(DocumentSignature::of).collect();
    let mut sizes: Vec<_> =
        signatures.iter().map(|one| postcard::to_stdvec(one).map_or(0, |bytes| bytes.len())).collect();
    sizes.sort_unstable();
    let size = |percent| sizes.get(sizes.len() * percent / 100).unwrap_or(&0);
    println!(
        "{} documents; bytes a signature: median {}, 95th percentile {}",
        sizes.len(),
        size(50),
        size(95)
    );
    println!(
        "{:>8}{:>10}{:>8}{:>8}{:>16}{:>12}",
        "filters", "matches", "push", "pull", "mean by filter", "x parsing"
    );
    measure(&documents, &signatures, "paths and equalities", &twigs::draw(&documents, 3000))?;
    for list in lists {
        let lines = Vec::from_iter(fs::read_to_string(list)?.lines().map(String::from));
        measure(&documents, &signatures, list, &lines)?;
    }
    Ok(())
}

fn read_documents(folder: &str) -> Result<Vec<Document>> {
    let mut distinct = BTreeSet::new();
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "xml") {
            distinct.insert(fs::read(path)?);
        }
    }
    distinct.iter().map(|bytes| Ok(Document::parse(bytes, &Limits::default())?)).collect()
}

fn read_filter(line: &str) -> Result<Filter> {
    let source = match serde_json::from_str(line) {
        Ok(serde_json::Value::Object(mut fields)) => {
            // Collections of filters often note where each came from.
            fields.remove("source");
            FilterSource::from_json(&fields.into())?
        }
        _ => line.into(),
    };
    Ok(Filter::compile(&source, &Limits::default())?)
}

fn measure(
    documents: &[Document],
    signatures: &[DocumentSignature],
    list: &str,
    lines: &[String],
) -> Result<()> {
    let filters = lines.iter().map(|line| read_filter(line)).collect::<Result<Vec<_>>>()?;
    let mut profiles = ProfileIndex::default();
    let stored = Vec::from_iter(documents.iter().map(IndexEntry::of));
    let mut matcher = Matcher::default();
    let mut pull = Vec::new();
    for (key, filter) in filters.iter().enumerate() {
        let signature = FilterSignature::of(filter);
        profiles.insert(key, &signature);
        matcher.insert(key, filter.clone());
        let divisor = Divisor::of(filter);
        pull.push(Vec::from_iter((0..stored.len()).filter(|&number| divisor.admits(&stored[number]))));
    }
    let mut matches = vec![0; filters.len()];
    let mut pushed = 0;
    for (number, (document, signature)) in documents.iter().zip(signatures).enumerate() {
        let push = profiles.candidates(signature);
        let local = matcher.matches(document, &CONTEXT);
        pushed += push.len();
        for (key, (filter, line)) in filters.iter().zip(lines).enumerate() {
            if filter.matches(document, &CONTEXT)? {
                matches[key] += 1;
                let matched = local.binary_search_by_key(&key, |&(key, _)| key).is_ok();
                if !(matched && push.binary_search(&key).is_ok() && pull[key].binary_search(&number).is_ok())
                {
                    return Err(format!("a match of {line} was lost").into());
                }
            }
        }
    }
    let due = matches.iter().sum::<usize>();
    let pulled = pull.iter().map(Vec::len).sum::<usize>();
    let each = matches.iter().zip(&pull).filter(|(_, found)| !found.is_empty());
    let mean =
        each.clone().map(|(&due, found)| due as f64 / found.len() as f64).sum::<f64>() / each.count() as f64;
    let push = due as f64 / pushed as f64;
    let pull = due as f64 / pulled as f64;
    let cost = cost(&matcher, documents);
    println!("{:8}{due:10}{push:8.3}{pull:8.3}{mean:16.3}{cost:12.2}  {list}", filters.len());
    Ok(())
}

/// The processor time of matching them all from their bytes, over that of roxmltree parsing them.
fn cost(matcher: &Matcher<usize>, documents: &[Document]) -> f64 {
    let parse = |xml: &str| {
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        black_box(roxmltree::Document::parse_with_options(xml, options).unwrap());
    };
    let seconds = |work: &dyn Fn(&str)| {
        let start = ThreadTime::now();
        documents.iter().for_each(|document| work(document.text()));
        start.elapsed().as_secs_f64()
    };
    let mut ratios = [(); 9].map(|()| {
        let matching = seconds(&|xml| {
            let document = Document::parse(xml.as_bytes(), &Limits::default()).unwrap();
            black_box(matcher.matches(&document, &CONTEXT));
        });
        matching / seconds(&parse)
    });
    ratios.sort_by(f64::total_cmp);
    ratios[ratios.len() / 2]
}
