//! The cost of matching, in units of roxmltree parsing the same documents.
//!
//! `cargo bench -p netx-signature --bench matcher -- [million] [shapes] [dense] [sizes] [changes]`, or
//! `-- FOLDER FILTERS` with absolute paths, for your own documents and a file with a filter on each line.

mod changes;
mod dense;
mod matching;
mod measure;
mod workload;

use std::{env, path::Path, process::Command};

use rand::{SeedableRng, rngs::StdRng};

fn main() {
    let chosen: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let [folder, filters] = &chosen[..]
        && Path::new(folder).is_absolute()
    {
        return dense::files(folder, filters);
    }
    let parts: [(_, fn(&mut StdRng)); _] = [
        ("million", matching::million),
        ("shapes", matching::shapes),
        ("dense", dense::generated),
        ("sizes", matching::sizes),
        ("changes", changes::changes),
    ];
    for (name, part) in parts {
        if chosen == [name] {
            part(&mut StdRng::seed_from_u64(1));
            println!();
        } else if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            // A process each, or one part would use memory that another had freed, and seem to need none.
            assert!(Command::new(env::current_exe().unwrap()).arg(name).status().unwrap().success());
        }
    }
}
