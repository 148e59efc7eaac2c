//! tantivy as one would use it for this: the text indexed, the record stored, and a snippet for each hit.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result};
use netx_xpath::roxmltree::Document;
use tantivy::{
    Index, IndexWriter, TantivyDocument,
    collector::TopDocs,
    doc,
    query::QueryParser,
    schema::{Field, STORED, Schema, TEXT, Value},
    snippet::SnippetGenerator,
};

const WRITER_BYTES: usize = 100 << 20;

fn text_of(record: &str) -> Result<String> {
    let document = Document::parse(record)?;
    Ok(Vec::from_iter(document.descendants().filter(|it| it.is_text()).filter_map(|it| it.text())).join(" "))
}

pub(crate) fn index(dump: &Path, folder: &Path) -> Result<Index> {
    let mut schema = Schema::builder();
    let text = schema.add_text_field("text", TEXT);
    let xml = schema.add_text_field("xml", STORED);
    std::fs::create_dir(folder.join("plain"))?;
    let index = Index::create_in_dir(folder.join("plain"), schema.build())?;
    let mut writer: IndexWriter = index.writer_with_num_threads(1, WRITER_BYTES)?;
    for line in BufReader::new(File::open(dump)?).lines() {
        let line = line?;
        if line.starts_with("<article") {
            writer.add_document(doc!(text => text_of(&line)?, xml => line))?;
        }
    }
    writer.commit()?;
    writer.wait_merging_threads()?;
    Ok(index)
}

pub(crate) struct Searcher {
    searcher: tantivy::Searcher,
    parser: QueryParser,
    text: Field,
    xml: Field,
}

impl Searcher {
    pub(crate) fn new(index: &Index) -> Result<Self> {
        let text = index.schema().get_field("text")?;
        let xml = index.schema().get_field("xml")?;
        let mut parser = QueryParser::for_index(index, vec![text]);
        parser.set_conjunction_by_default();
        Ok(Self { searcher: index.reader()?.searcher(), parser, text, xml })
    }

    pub(crate) fn search(&self, query: &str, limit: usize) -> Result<usize> {
        let query = self.parser.parse_query(query)?;
        let snippets = SnippetGenerator::create(&self.searcher, &query, self.text)?;
        let hits = self.searcher.search(&query, &TopDocs::with_limit(limit).order_by_score())?;
        for &(_, address) in &hits {
            let stored: TantivyDocument = self.searcher.doc(address)?;
            let record =
                stored.get_first(self.xml).and_then(|it| it.as_str()).context("nothing is stored")?;
            std::hint::black_box(snippets.snippet(&text_of(record)?));
        }
        Ok(hits.len())
    }
}
