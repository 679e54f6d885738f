use std::sync::atomic::AtomicU64;

use super::cuckoo::{Lookups, Shape};
use super::{Table, solve_bounded_vartime, solve_outward_vartime};
use crate::oracle::{engines, times_g};
use crate::{Engine, Error, Point};

fn assert_solves(engine: &Engine, table: &Table, values: &[i64], points: &[Point], limit: i64) {
    let expected: Vec<_> = values.iter().copied().map(Some).collect();
    assert_eq!(
        solve_bounded_vartime(engine, table, points, limit)
            .unwrap()
            .values,
        expected
    );
    assert_eq!(
        solve_outward_vartime(engine, table, points, limit, u64::MAX)
            .unwrap()
            .values,
        expected
    );
}

#[test]
fn every_value_of_a_small_range_despite_false_matches() {
    let values: Vec<i64> = (-1100..=1100).collect();
    let points = times_g(&values);
    for engine in engines() {
        for (bits, fingerprint_mask) in [(2, u32::MAX), (5, 63), (8, 7), (12, 255)] {
            // One bucket is too few for the larger tables, so insertions fail and they grow.
            let shape = Shape {
                buckets: 1,
                fingerprint_mask,
            };
            let table = Table::build_from(&engine, bits, shape).unwrap();
            assert_solves(&engine, &table, &values, &points, 1100);
        }
    }
}

#[test]
fn the_neighbours_of_each_giant_step_and_half_step() {
    let halves =
        (-1100..=1100).filter(|h: &i64| h.abs() < 8 || h.abs() % 128 < 5 || h.abs() % 128 > 125);
    let values: Vec<i64> = halves
        .flat_map(|h| (-1..=1).map(move |d| (h << 17) + d))
        .collect();
    let points = times_g(&values);
    for engine in engines() {
        let table = Table::build(&engine, 18).unwrap();
        assert_solves(&engine, &table, &values, &points, 1101 << 17);
        for index in (0..values.len()).step_by(37) {
            assert_solves(
                &engine,
                &table,
                &values[index..][..1],
                &points[index..][..1],
                1101 << 17,
            );
        }
    }
}

#[test]
fn one_value_is_found_in_every_ring_and_a_small_one_soon() {
    let values: Vec<i64> = (-1100..=1100).collect();
    let points = times_g(&values);
    for engine in engines() {
        let table = Table::build(&engine, 3).unwrap();
        for (&value, point) in values.iter().zip(&points) {
            let found =
                solve_outward_vartime(&engine, &table, &[*point], 1 << 40, u64::MAX).unwrap();
            assert_eq!(found.values, [Some(value)]);
            assert!(value.abs() > 32 || found.steps < 10);
        }
    }
}

#[test]
fn the_bound_is_found_and_one_past_it_is_not() {
    for engine in engines() {
        let table = Table::build(&engine, 6).unwrap();
        for bound in [
            0, 1, 31, 32, 33, 64, 96, 97, 8224, 8225, 16_416, 16_417, 100_000,
        ] {
            assert_solves(
                &engine,
                &table,
                &[bound, -bound],
                &times_g(&[bound, -bound]),
                bound,
            );
            for past in [bound + 1, -bound - 1] {
                let points = times_g(&[0, past]);
                let bounded = solve_bounded_vartime(&engine, &table, &points, bound);
                let outward = solve_outward_vartime(&engine, &table, &points, bound, u64::MAX);
                assert!(matches!(bounded, Err(Error::OutOfRange(1))));
                assert!(matches!(outward, Err(Error::OutOfRange(1))));
            }
        }
    }
}

#[test]
fn a_bound_fixes_the_work_and_a_budget_limits_it() {
    let engine = &engines()[0];
    let table = Table::build(engine, 8).unwrap();
    let steps = |value: i64| {
        solve_bounded_vartime(engine, &table, &times_g(&[value]), 1 << 20)
            .unwrap()
            .steps
    };
    assert_eq!(steps(0), steps(-1 << 20));
    let partial =
        solve_outward_vartime(engine, &table, &times_g(&[3, 1i64 << 50]), i64::MAX, 100).unwrap();
    assert_eq!(partial.values, [Some(3), None]);
}

#[test]
fn a_zero_fingerprint_matches_its_entry_and_no_empty_slot() {
    let shape = Shape {
        buckets: 1,
        fingerprint_mask: u32::MAX,
    };
    let slots = [const { AtomicU64::new(0) }; 8];
    assert!(shape.insert_vartime(&slots, 0, 7));
    let buckets = [slots.map(AtomicU64::into_inner)];
    let mut lookups = Lookups::new(shape, &buckets);
    lookups.ask_vartime(&[0, 1], 40);
    lookups.answer_all_but_vartime(0);
    assert_eq!(lookups.matches, [(40, 7)]);
}

#[test]
fn a_stored_table_opens_and_a_damaged_one_does_not() {
    let engine = &engines()[0];
    let bytes = Table::build(engine, 10).unwrap().as_bytes().to_vec();
    let open = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Table::open(file.path())
    };
    assert_solves(
        engine,
        &open(&bytes).unwrap(),
        &[-54_321],
        &times_g(&[-54_321]),
        1 << 20,
    );
    for position in [0, 9, 17, 20, 24, 28, 40, 64, bytes.len() - 1] {
        let mut damaged = bytes.clone();
        damaged[position] ^= 1;
        assert!(matches!(open(&damaged), Err(Error::DamagedTable)));
        assert!(open(&bytes[..position]).is_err());
    }
}
