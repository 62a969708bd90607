//! Gathers many small pieces of work into one job each, since every job costs a file.
//!
//! Where a bundle ends depends on its last item alone, so adding or changing an item disturbs no other bundle.

use super::scratch::Key;

/// Fewer items than this are never bundled, so that a cluster has enough jobs to share out.
const FEWEST_BUNDLES: usize = 256;
const LONGEST_MEAN: usize = 32;

/// Divides `items` into runs. `describe` gives an item's name, and the share of a job that it would fill.
pub fn bundles<T>(items: &[T], describe: impl Fn(&T) -> (Key, f64)) -> Vec<&[T]> {
    let mean_length = 1 << (items.len() / FEWEST_BUNDLES).clamp(1, LONGEST_MEAN).ilog2();
    let is_last = |item: &T| {
        let (name, share) = describe(item);
        name.fraction() < share.max(1.0 / f64::from(mean_length))
    };
    items.split_inclusive(is_last).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_small_items_are_bundled_and_a_new_one_changes_one_bundle() {
        let of = |items, share| bundles(items, |item: &u32| (Key::of(item), share));
        let items: Vec<u32> = (0..10_000).collect();
        assert_eq!(of(&items[..500], 0.0).len(), 500);
        assert_eq!(of(&items, 1.0).len(), items.len());

        let more = [&items[..5000], &[u32::MAX], &items[5000..]].concat();
        let (before, after) = (of(&items, 0.0), of(&more, 0.0));
        assert!((250..400).contains(&before.len()) && before.concat() == items);
        assert!(before.iter().filter(|bundle| !after.contains(bundle)).count() <= 1);
    }
}
