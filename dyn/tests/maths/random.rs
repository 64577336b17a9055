//! Philox against its published answers, and the distributions against their definitions.

use pointfuse_dyn::math::{Native, random};

fn philox(counter: [u32; 4], key: [u32; 2]) -> [Native<i64>; 4] {
    random::philox(counter.map(|word| Native(word.into())), key.map(|word| Native(word.into())))
}

/// The known-answer vectors of the Random123 library.
#[test]
fn philox_gives_the_published_answers() {
    let words = |counter, key| philox(counter, key).map(|word| word.0);
    assert_eq!(words([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
    assert_eq!(words([!0; 4], [!0; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
    assert_eq!(
        words([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
    );
}

#[test]
fn draws_reach_their_ends_and_no_further() {
    let (lowest, highest) = ([Native(0_i64); 4], [Native(0xffff_ffff_i64); 4]);
    assert_eq!(random::uniform::<Native<f64>>(lowest).0.to_bits(), 0);
    assert_eq!(random::uniform::<Native<f64>>(highest).0, 1.0 - f64::EPSILON / 2.0);
    assert_eq!(random::normal::<Native<f64>>(lowest).0, 0.0);
    let furthest = (2.0 * 53.0 * std::f64::consts::LN_2).sqrt();
    assert!((random::normal::<Native<f64>>(highest).0 - furthest).abs() < 1e-12);
}

/// Kolmogorov and Smirnov's test, at the 1% level.
fn assert_uniform(mut values: Vec<f64>) {
    values.sort_by(f64::total_cmp);
    let count = values.len() as f64;
    let gap = values.iter().enumerate().map(|(i, value)| (value - i as f64 / count).abs()).fold(0.0, f64::max);
    assert!(gap * count.sqrt() < 1.63, "{gap}");
}

#[test]
fn draws_have_their_distributions() {
    let words = || (0..400_000).map(|i| philox([i, 0, 0, 0], [7, 0]));
    assert_uniform(words().map(|words| random::uniform::<Native<f64>>(words).0).collect());
    let tails: Vec<f64> =
        words().map(|words| core_math::erfc(random::normal::<Native<f64>>(words).0 / 2_f64.sqrt()) / 2.0).collect();
    assert_uniform(tails.iter().filter(|&&tail| tail < 0.01).map(|tail| tail * 100.0).collect());
    assert_uniform(tails);
}
