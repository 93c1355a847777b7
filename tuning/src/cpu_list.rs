//! The kernel's notation for sets of CPUs, such as `0-3,8`.

use std::fmt;
use std::str::FromStr;

use rustix::thread::CpuSet;

/// CPU numbers, ascending and each once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(pub Vec<usize>);

impl FromStr for CpuList {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<CpuList, Self::Err> {
        const EXPECTED: &str = "expected CPU numbers below 1024, such as 2 or 0-3,8";
        let number = |text: &str| {
            let cpu = text.trim().parse().ok();
            cpu.filter(|&cpu| cpu < CpuSet::MAX_CPU).ok_or(EXPECTED)
        };
        let mut listed = [false; CpuSet::MAX_CPU];
        for range in text.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (usize, usize) = (number(first)?, number(last)?);
            if first > last {
                return Err(EXPECTED);
            }
            listed[first..=last].fill(true);
        }
        Ok(CpuList(
            (0..listed.len()).filter(|&cpu| listed[cpu]).collect(),
        ))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.0.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_normalised() {
        let list: CpuList = "8, 0-2,1,3\n".parse().unwrap();
        assert_eq!(list.0, [0, 1, 2, 3, 8]);
        assert_eq!(list.to_string(), "0-3,8");
    }

    #[test]
    fn malformed_lists_are_refused() {
        for text in ["", "a", "3-1", "1,", "0-99999999999", "1024"] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }
}
