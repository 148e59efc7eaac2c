//! A dump, however it is damaged and however it arrives.

#![no_main]

use std::io::BufReader;

use libfuzzer_sys::fuzz_target;
use netx_fuzz::LIMITS;
use netx_xpath::{
    Document, declared_encoding,
    split::{Entities, Piece, Pieces},
};

fn cut(input: &[u8], capacity: usize) -> Vec<Piece> {
    Pieces::new(BufReader::with_capacity(capacity, input), vec!["e".into()], Entities::default(), LIMITS)
        .collect()
}

fuzz_target!(|input: &[u8]| {
    declared_encoding(input).ok();
    Entities::default().read(input, &LIMITS).ok();
    let pieces = cut(input, 1 << 16);
    assert_eq!(pieces, cut(input, 3));

    // In a sound document, it finds just the outermost records, and each is sound.
    let Ok(document) = Document::parse(input, &LIMITS) else { return };
    if str::from_utf8(input).is_ok_and(|text| text == document.text() && !text.contains("<!D")) {
        let is_record =
            |node: &netx_xpath::roxmltree::Node| node.is_element() && node.tag_name().name() == "e";
        let records = document.tree().descendants().filter(is_record);
        assert_eq!(pieces.len(), records.filter(|it| it.ancestors().filter(is_record).count() == 1).count());
        assert!(pieces.iter().all(|piece| Document::parse(piece.xml.as_ref().unwrap(), &LIMITS).is_ok()));
    }
});
