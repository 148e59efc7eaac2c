use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

type Model = BTreeMap<DocumentId, Vec<Word>>;

fn expected(model: &Model, word: Word) -> Vec<Posting> {
    let posting = |(&id, words): (_, &Vec<Word>)| {
        let count = words.iter().filter(|&&other| other == word).count() as u32;
        (count > 0).then_some(Posting { id, count, length: words.len() as u32 })
    };
    model.iter().filter_map(posting).collect()
}

fn sorted<T: Ord>(items: Result<Vec<T>>) -> Vec<T> {
    let mut items = items.unwrap();
    items.sort_unstable();
    items
}

#[test]
fn it_agrees_with_a_model_through_updates_and_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = StdRng::seed_from_u64(1);
    let vocabulary = sorted(Ok((0..12).map(|number| Word::of(&number.to_string())).collect()));
    let mut text = Text::open(folder.path()).unwrap();
    let mut model = Model::new();
    for round in 0..12 {
        let ids: Vec<_> = (0..=255).filter(|_| random.random()).map(|n| DocumentId::of(&[n])).collect();
        let (removed, added): (Vec<_>, Vec<_>) = ids.iter().partition(|&id| model.remove(id).is_some());
        for &id in &added {
            let length = random.random_range(0..30);
            model.insert(id, (0..length).map(|_| vocabulary[random.random_range(0..12)]).collect());
        }
        text.update(&removed, &mut added.iter().map(|id| Ok((*id, model[id].clone())))).unwrap();
        if round % 5 == 4 {
            text.close();
            text = Text::open(folder.path()).unwrap();
        }

        let words = model.values().map(|words| words.len() as u64).sum();
        assert_eq!(text.totals(), Totals { documents: model.len() as u64, words });
        assert!(sorted(text.ids()).iter().eq(model.keys()));
        assert!(ids.iter().all(|id| text.contains(*id) == Ok(model.contains_key(id))));
        let mut among = Vec::new();
        for &word in &vocabulary[..5] {
            assert_eq!(sorted(text.postings(word)), expected(&model, word));
            among.extend(
                expected(&model, word).into_iter().filter(|it| ids.contains(&it.id)).map(|it| (word, it)),
            );
        }
        let next_wanted = |from| vocabulary[..5].iter().copied().find(|&word| word >= from);
        assert_eq!(sorted(text.postings_among(&ids, &next_wanted)), among);
    }
}

#[test]
fn a_failed_update_leaves_nothing_and_a_damaged_index_opens_empty() {
    let folder = tempfile::tempdir().unwrap();
    let text = Text::open(folder.path()).unwrap();
    let [common, rare] = ["common", "rare"].map(Word::of);
    let document = |number, words: &[Word]| Ok((DocumentId::of(&[number]), words.to_vec()));
    assert!(text.update(&[], &mut [document(0, &[rare]), Err(failed("no"))].into_iter()).is_err());
    text.update(&[], &mut [document(1, &[common, rare]), document(2, &[common])].into_iter()).unwrap();
    assert_eq!((text.totals().documents, text.commonest(1)), (2, Ok(vec![(common, 2)])));
    text.close();
    drop(text);

    for file in fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "idx") {
            let mut bytes = fs::read(&file).unwrap();
            bytes[8] ^= 1;
            fs::write(&file, bytes).unwrap();
        }
    }
    assert_eq!(Text::open(folder.path()).unwrap().totals(), Totals::default());
}
