use bytes::Bytes;
use netx_schemas::{DocumentId, words::Word};
use netx_signature::Divisor;
use netx_xpath::{Context, Filter, Limits};
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::BlockSize;

fn document(serial: u64) -> IndexedDocument {
    let extra = if serial.is_multiple_of(7) { "<late k='1'/>" } else { "" };
    let xml = format!(
        "<r><n>{serial}</n><z>Z{}</z><t>ash {}</t>{extra}</r>",
        serial % 13,
        "bay ".repeat(serial as usize % 3)
    );
    let entry = Entry { serial, metadata: Metadata::default(), body: xml.into() };
    IndexedDocument::of_stored(DocumentId::of(&entry.body), entry, true).unwrap()
}

fn write(documents: &[IndexedDocument]) -> [Bytes; 3] {
    [
        Records::write(documents.iter().map(|it| (it.id, &it.entry)), BlockSize::Small),
        Signatures::write(&Vec::from_iter(documents.iter().map(|it| (it.id, &it.index))))
            .map(|(file, _)| file),
        Words::write(&Vec::from_iter(documents.iter().map(IndexedDocument::words))),
    ]
    .map(Result::unwrap)
}

fn open(files: [Bytes; 3]) -> Segment {
    let [records, signatures, words] = files.map(|file| PagedFile::in_memory(file).bounded(1 << 20));
    Segment::new(records, Some(signatures), Some(words))
}

fn concatenate(parts: &[Segment]) -> Segment {
    let records = Records::concatenate(&Vec::from_iter(parts.iter().map(|it| &it.records))).unwrap();
    let signatures = Vec::from_iter(parts.iter().flat_map(|it| &it.signatures));
    let signatures =
        Signatures::concatenate(&signatures, &Records::new(PagedFile::in_memory(records.clone())));
    let words = Words::concatenate(&Vec::from_iter(parts.iter().flat_map(|it| &it.words)));
    open([records, signatures.unwrap().0, words.unwrap()])
}

fn compile(xpath: &str) -> Filter {
    Filter::compile(&xpath.into(), &Limits::default()).unwrap()
}

/// The serials of a filter's candidates.
fn candidates(segment: &Segment, xpath: &str) -> Result<Vec<u64>, StoreError> {
    let Segment { records, signatures, .. } = segment;
    let ranks = signatures.as_ref().unwrap().candidates(&Divisor::of(&compile(xpath)), records)?;
    let ranks = std::iter::successors(ranks.first_from(0), |rank| ranks.first_from(rank + 1));
    let mut serials = ranks
        .map(|rank| Ok(records.entry(records.row(rank)?.1)?.serial))
        .collect::<Result<Vec<_>, StoreError>>()?;
    serials.sort_unstable();
    Ok(serials)
}

const FILTERS: [&str; 6] =
    ["/r", "/r[z = 'Z3']", "//late/@k", "/r[n > 100][n <= 700][z = 'Z1' or late]", "//* = 'Z4'", "/none"];

#[test]
fn a_segment_and_a_merged_one_find_exactly_their_documents() {
    let documents = Vec::from_iter((1..=1500).map(document));
    let parts = Vec::from_iter(documents.chunks(650).map(|part| open(write(part))));
    let context = Context::at(0, u64::MAX);
    for segment in [open(write(&documents)), concatenate(&parts)] {
        for xpath in FILTERS {
            let filter = compile(xpath);
            let entries = documents.iter().map(|it| &it.entry);
            let matching =
                entries.filter(|it| filter.matches(&parse_stored(&it.body).unwrap(), &context).unwrap());
            assert_eq!(
                candidates(&segment, xpath).unwrap(),
                Vec::from_iter(matching.map(|it| it.serial)),
                "{xpath}"
            );
        }
        for IndexedDocument { id, entry, .. } in documents.iter().step_by(11) {
            assert_eq!(segment.records.entries_of(*id).unwrap()[0].body, entry.body);
            assert_eq!(segment.records.find(entry.serial).unwrap().unwrap().body, entry.body);
        }
        let List { places, counts } = segment.words.unwrap().list(Word::of("bay")).unwrap();
        let due = (0..1500).map(|place| (place, (place + 1) % 3)).filter(|&(_, count)| count > 0);
        assert!(places.into_iter().zip(counts).eq(due));
    }
}

/// All that a holder may read of a segment.
fn read_all(segment: &Segment) -> Result<String, StoreError> {
    let words = segment.words.as_ref().unwrap();
    let found = FILTERS[..4].iter().map(|xpath| candidates(segment, xpath)).collect::<Result<Vec<_>, _>>()?;
    let documents = segment.records.documents()?.collect::<Result<Vec<_>, _>>()?;
    let ranks = segment.records.ranks_of(document(3).id)?;
    let mut vocabulary = Vec::new();
    words.vocabulary(|word, count| vocabulary.push((word, count)))?;
    let lists = (words.list(Word::of("bay"))?, words.lengths()?.get(2), words.totals()?);
    let coverage = segment.signatures.as_ref().unwrap().coverage()?;
    Ok(format!("{found:?} {documents:?} {ranks:?} {vocabulary:?} {lists:?} {coverage:?}"))
}

/// Where each page ends and its checksum begins.
fn page_ends(file: &[u8]) -> Vec<usize> {
    let mut ends = Vec::new();
    let mut start = 0;
    while start < file.len() {
        let is_end =
            |&end: &usize| file[end..].starts_with(&(xxh3_64(&file[start..end]) as u32).to_le_bytes());
        ends.push((start..file.len()).find(is_end).unwrap());
        start = ends[ends.len() - 1] + 4;
    }
    ends
}

#[test]
fn a_flipped_bit_is_an_error_and_a_forged_page_no_panic() {
    let sound = write(&Vec::from_iter((1..=14).map(document)));
    let due = read_all(&open(sound.clone())).unwrap();
    for (which, file) in sound.iter().enumerate() {
        let ends = page_ends(file);
        for at in 0..file.len() {
            let read = |file: &[u8]| {
                let mut files = sound.clone();
                files[which] = Bytes::copy_from_slice(file);
                read_all(&open(files))
            };
            let mut changed = file.to_vec();
            changed[at] ^= 1 << (at % 8);
            assert!(read(&changed).ok().is_none_or(|found| found == due), "byte {at} of file {which}");

            let page = ends.partition_point(|&end| end + 4 <= at);
            let start = page.checked_sub(1).map_or(0, |before| ends[before] + 4);
            let checksum = (xxh3_64(&changed[start..ends[page]]) as u32).to_le_bytes();
            changed[ends[page]..][..4].copy_from_slice(&checksum);
            read(&changed).ok();
        }
    }
}
