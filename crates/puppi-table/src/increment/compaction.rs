//! Which small files to join. Files of about one size are joined, so that a row is written again only a few times.

use std::ops::Range;

use crate::storage::StoredFile;

const AT_ONCE: usize = 8;
/// The rows and the bytes that a file of each tier stays under. A larger one is left alone.
const TIERS: [(u64, u64); 3] = [(1 << 14, 1 << 20), (1 << 17, 8 << 20), (1 << 19, 64 << 20)];

/// Neighbours that are worth joining, if there are any. Rows keep their order.
pub fn next(files: &[StoredFile]) -> Option<Range<usize>> {
    choose(&files.iter().map(|file| (file.data.rows, file.data.bytes)).collect::<Vec<_>>())
}

fn choose(sizes: &[(u64, u64)]) -> Option<Range<usize>> {
    let tier =
        |(rows, bytes): &(u64, u64)| TIERS.iter().take_while(|limit| *rows >= limit.0 || *bytes >= limit.1).count();
    (0..TIERS.len()).find_map(|wanted| {
        // Smaller files between those of a tier go along with them.
        let (mut start, mut peers) = (0, 0);
        sizes.iter().map(tier).enumerate().find_map(|(index, own)| {
            (start, peers) = if own > wanted { (index + 1, 0) } else { (start, peers + usize::from(own == wanted)) };
            (peers == AT_ONCE || index + 1 - start == 3 * AT_ONCE).then_some(start..index + 1)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appends_of_any_size_leave_few_small_files_and_rewrite_each_row_a_few_times() {
        for batch in [100, 1000, 20_000, 200_000] {
            let (mut sizes, mut rewritten) = (Vec::new(), 0);
            for _ in 0..1000 {
                while let Some(small) = choose(&sizes) {
                    let rows = sizes[small.clone()].iter().map(|size: &(u64, u64)| size.0).sum::<u64>();
                    rewritten += rows;
                    sizes.splice(small, [(rows, rows)]);
                }
                sizes.push((batch, batch));
                assert!(sizes.iter().filter(|size| size.0 < 1 << 19).count() <= 3 * AT_ONCE, "{batch}: {sizes:?}");
            }
            assert!(rewritten < 1000 * (8 * batch + (1 << 14)), "{batch}: {rewritten}");
        }
    }
}
