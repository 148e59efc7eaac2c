//! What the targets share.

use std::sync::LazyLock;

use netx_schemas::{decode, encode};
use netx_signature::{
    Divisor, DocumentSignature, FilterSignature, IndexEntry, Matcher, ProfileIndex, Summary, ValueFilter,
    Verdict, names,
};
use netx_xpath::{Context, Document, Filter, Limits};

/// Low enough for short inputs to reach them, and for none to take long.
pub const LIMITS: Limits = Limits {
    document_bytes_max: 4096,
    depth_max: 16,
    xpath_bytes_max: 1024,
    xpath_depth_max: 16,
    work_max: 20_000,
};
pub const CONTEXT: Context = Context::at(1_454_241_600_000, LIMITS.work_max);

/// What the seeds are written for.
pub static SAMPLE: LazyLock<Document> = LazyLock::new(|| {
    let xml = "<r k='1' xmlns:p='u'><a id='i'>x y</a><b>2</b><b> +1.50 <c>-400</c></b><d n='User'>Flood</d>\
        <t>2016-01-31T12:00:00Z</t><h>0x10</h><p:f xml:lang='en'>é<!--c--><?i d?>z</p:f><a/></r>";
    Document::parse(xml.as_bytes(), &LIMITS).unwrap()
});

/// The text before the first zero byte, and whatever follows that.
pub fn halves(input: &[u8]) -> Option<(&str, &[u8])> {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    Some((str::from_utf8(parts.next()?).ok()?, parts.next().unwrap_or_default()))
}

/// Every three bytes overwrite one: a mutation that keeps a long, intricate value nearly valid.
pub fn patch(bytes: &mut [u8], edits: &[u8]) {
    for &[low, high, byte] in edits.as_chunks().0 {
        bytes[usize::from(u16::from_le_bytes([low, high])) % bytes.len()] = byte;
    }
}

/// No step between a publisher and a subscriber may lose a match.
pub fn assert_never_missed(filter: &Filter, document: &Document) {
    let wanted: FilterSignature = decode(&encode(&FilterSignature::of(filter))).unwrap();
    let offered: DocumentSignature = decode(&encode(&DocumentSignature::of(document))).unwrap();
    let mut matcher = Matcher::default();
    matcher.insert(0, filter.clone());
    let verdicts = matcher.matches(document, &CONTEXT);
    assert!(matcher.remove(&0));
    match filter.matches(document, &CONTEXT) {
        Ok(true) => assert_eq!(verdicts, [(0, Verdict::Match)]),
        Ok(false) => return assert_eq!(verdicts, []),
        Err(_) => return,
    }
    assert!(offered.is_divisible_by(&wanted));
    let divisor: Divisor = decode(&encode(&Divisor::of(filter))).unwrap();
    let stored = IndexEntry::of(document);
    let mut summary = Summary::default();
    summary.add(&stored);
    assert!(divisor.admits(&stored) && summary.may_match(&divisor, &ValueFilter::of(&stored.keys)));
    assert!(wanted.by_anchor_name().iter().any(|(name, part)| {
        let is_asked = |name| {
            names(document).contains(&name)
                && offered.places(name).iter().any(|it| part.places().contains(it))
        };
        name.is_none_or(is_asked) && offered.is_divisible_by(part)
    }));
    assert_eq!(index(&[wanted], &[offered]), [[0]]);
}

/// Does what a holder does. Returns the candidate filters of each document.
pub fn index(filters: &[FilterSignature], documents: &[DocumentSignature]) -> Vec<Vec<usize>> {
    let mut profiles = ProfileIndex::default();
    documents.iter().for_each(|document| drop(document.places(netx_signature::Name::WORD)));
    for (key, filter) in filters.iter().enumerate() {
        profiles.insert(key, filter);
        filter.by_anchor_name().iter().for_each(|(_, part)| drop(part.places()));
    }
    let candidates = documents.iter().map(|document| profiles.candidates(document)).collect();
    assert!((0..filters.len()).all(|key| profiles.remove(&key)) && profiles.is_empty());
    candidates
}
