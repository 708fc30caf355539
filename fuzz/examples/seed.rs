//! Writes a target's seeds into a folder: `seed TARGET FOLDER`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, target, folder] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: seed TARGET FOLDER".into());
    };
    let seeds = match target.as_str() {
        "bundle" => consan_fuzz::bundle::seeds(),
        "decoder" => consan_fuzz::decoder::seeds(),
        "rewriter" => consan_fuzz::rewriter::seeds(),
        "trace" => consan_fuzz::trace::seeds(),
        _ => return Err(format!("there is no fuzz target `{target}`").into()),
    };
    fs::create_dir_all(folder)?;
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(folder).join(format!("seed-{index}")), seed)?;
    }
    Ok(())
}
