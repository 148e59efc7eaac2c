//! Queries and `get` during faults: whatever an answer misses, it names the publisher among those that it lacks.

use std::time::Duration;

use super::{Report, model::Model};
use crate::history::{Act, History, Probe, Question, Statement};

/// A document is promised to answers this long after its receipt.
const VISIBLE_AFTER: Duration = Duration::from_secs(2);

/// With no fault for this long, a node's checkpoint has reached its holders.
const CHECKPOINTING: Duration = Duration::from_secs(5);

pub(super) fn check(model: &Model<'_>, report: &mut Report) {
    let history = model.history;
    for probe @ Probe { node, question, during, found, lacks } in &history.probes {
        let is_wanted = match question {
            Question::Query(xpath) => model.evaluate(xpath),
            Question::Get(wanted) => (0..history.documents.len()).map(|it| it == *wanted).collect(),
        };
        let owed =
            history.statements.iter().filter(|it| is_wanted[it.document] && is_owed(history, it, probe));
        for Statement { publisher, document, .. } in owed {
            if found.contains(&history.documents[*document].id) {
                continue;
            }
            report.tally.admitted += 1;
            if !lacks.contains(&history.nodes[*publisher].id) {
                report.violations.push(format!(
                    "{question:?} on node {node} during {during:.3?} silently missed document {document} of node \
                     {publisher}"
                ));
            }
        }
    }
}

fn is_owed(history: &History, publication: &Statement, Probe { during, .. }: &Probe) -> bool {
    let Statement { publisher, document, act: Act::Publish { .. }, attempt, rolled_back: None } =
        *publication
    else {
        return false;
    };
    let Some(receipt) = attempt.answered.filter(|&receipt| receipt + VISIBLE_AFTER < during.start) else {
        return false;
    };
    let may_end_it = |it: &Statement| {
        let has_expired = it.publishes(publisher, document) && it.expiry().0 < during.end;
        it.attempt.asked < during.end && (has_expired || it.corrects(publication))
    };
    let life = &history.nodes[publisher];
    let was_heard_since = |time| {
        history.calm(&[publisher], time, CHECKPOINTING).is_some_and(|it| it + CHECKPOINTING < during.start)
    };
    let is_running =
        life.runs.iter().any(|run| run.start + VISIBLE_AFTER < during.start && during.end < run.end);
    // Nobody can know what a node did while it was cut off, if it is not running now or has said that it would not be.
    let last_stop = life.stops.iter().rfind(|&&stop| stop < receipt);
    let is_knowable =
        was_heard_since(receipt) || is_running && last_stop.is_none_or(|&it| was_heard_since(it));
    is_knowable && !history.statements.iter().any(may_end_it)
}
