//! The standard set: seven-character codes, and targets of 87 bytes on average.

use std::collections::HashSet;

use fastrand::Rng;

pub struct Link {
    pub code: String,
    pub target: String,
}

pub struct Set {
    pub links: Vec<Link>,
    /// As many codes again, that no link has.
    pub absent: Vec<String>,
}

/// The same on every run.
pub fn standard(count: usize) -> Set {
    let mut rng = Rng::with_seed(1);
    let words: Vec<String> = (0..5000).map(|_| (0..rng.usize(3..=10)).map(|_| rng.lowercase()).collect()).collect();
    let (mut codes, mut folded) = (Vec::new(), HashSet::new());
    while codes.len() < 2 * count {
        let code: String = (0..7).map(|_| rng.alphanumeric()).collect();
        // An nginx map ignores case.
        if folded.insert(code.to_ascii_lowercase()) {
            codes.push(code);
        }
    }
    let absent = codes.split_off(count);
    let links = codes.into_iter().map(|code| {
        let path: Vec<&str> = (0..rng.usize(2..=6)).map(|_| words[rng.usize(..5000)].as_str()).collect();
        let (host, source, id) = (&words[rng.usize(..2000)], &words[rng.usize(..5000)], rng.u64(..1 << 40));
        Link { code, target: format!("https://www.{host}.com/{}?utm_source={source}&id={id}", path.join("/")) }
    });
    Set { links: links.collect(), absent }
}

#[cfg(test)]
mod tests {
    #[test]
    fn targets_have_the_standard_length() {
        let links = super::standard(50_000).links;
        let mean = links.iter().map(|link| link.target.len()).sum::<usize>() as f64 / links.len() as f64;
        assert!((86.0..88.0).contains(&mean), "{mean}");
    }
}
