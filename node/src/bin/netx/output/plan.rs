//! How a search found its hits.

use netx::Step;
use serde_json::json;

use super::{printable, say};

pub(crate) fn show_plan(plan: &[Step], as_json: bool) {
    if as_json {
        return say!("{}", json!({ "plan": plan }));
    }
    let width = plan.iter().map(|step| step.word.chars().count()).fold("word".len(), usize::max);
    let row = |[word, estimate, documents, method, bits, bytes, whole, holder]: [&str; 8]| {
        say!(
            "{word:width$}  {estimate:>8}  {documents:>9}  {method:9}  {bits:>11}  {bytes:>10}  {whole:>10}  {holder}"
        );
    };
    row(["word", "estimate", "documents", "method", "filter bits", "bytes sent", "whole list", "holder"]);
    for step in plan {
        let shown = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
        row([
            &printable(&step.word),
            &shown(step.estimate),
            &step.documents.to_string(),
            &printable(&step.method),
            &shown(Some(step.filter_bits).filter(|&bits| bits > 0)),
            &step.bytes.to_string(),
            &step.whole_list_bytes.to_string(),
            &format!("{:.8}{}", step.holder, if step.entered { ", entered now" } else { "" }),
        ]);
    }
    let sum = |bytes: fn(&Step) -> u64| plan.iter().map(bytes).fold(0, u64::saturating_add);
    say!(
        "{} bytes sent, against {} for whole lists",
        sum(|step| step.bytes),
        sum(|step| step.whole_list_bytes)
    );
}
