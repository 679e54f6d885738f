//! Takes a key from its bytes to k · P, for valgrind's memcheck to watch.
//!
//! Memcheck follows undefined bits through every computation, and reports each branch and each
//! address that depends on one. So with the key marked undefined, a report is a leak. It does not
//! see instructions whose own time depends on their operands, such as division.
//!
//! `constant_time` lists the kernels, and `constant_time KERNEL` runs one. A last argument of
//! `branch` or `index` leaks a bit of every result on purpose, which memcheck must report.
//! `tests/native/test_constant_time.py` builds and runs all of these.

use std::hint::black_box;

use crabgrind::memcheck::{MemState, mark_mem};
use fastecdlp::{Engine, Kernel, Point, Result, Secret, hash_to_curve_vartime};

/// More than one group of the ladder, with idle lanes in the last vector.
const POINTS: usize = 37;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let kernels = Kernel::available();
    let Some(name) = arguments.first() else {
        kernels.iter().for_each(|kernel| println!("{kernel:?}"));
        return Ok(());
    };
    let kernel = kernels.iter().find(|kernel| format!("{kernel:?}") == *name);
    let kernel = *kernel.expect("the first argument is one of the listed kernels");
    let leak = match arguments.get(1).map(String::as_str) {
        None => |_| (),
        Some("branch") => branch_on,
        Some("index") => index_by,
        Some(other) => panic!("the second argument is `branch` or `index`, not `{other}`"),
    };
    run(&Engine::serial(kernel), leak)
}

/// Shows `leak` one byte of each result, and prints that result's name.
fn run(engine: &Engine, leak: fn(u8)) -> Result<()> {
    let report = |name: &str, bytes: &[u8]| {
        println!("{name}");
        leak(bytes[0]);
    };
    let points = public_points(engine)?;
    let mut bytes = Secret::random()?.to_bytes();
    mark(&mut *bytes, MemState::Undefined);

    let secret = Secret::from_bytes(&*bytes)?;
    report("to_bytes", &*secret.to_bytes());
    report("public", bytemuck::bytes_of(&secret.public()));
    let inverse = secret.inverse()?;
    report("inverse", &*inverse.to_bytes());

    // A single point takes a path of its own.
    for points in [&points[..1], &points[..]] {
        let mut products = points.to_vec();
        secret.multiply(engine, points, &mut products)?;
        report("multiply", bytemuck::cast_slice(&products));

        // Points that go in are public, as these are once a peer has sent them back.
        mark(&mut products, MemState::Defined);
        let mut restored = products.clone();
        inverse.multiply(engine, &products, &mut restored)?;
        report("multiply by inverse", bytemuck::cast_slice(&restored));

        mark(&mut restored, MemState::Defined);
        assert_ne!(products, points);
        assert_eq!(restored, points);
    }
    Ok(())
}

fn public_points(engine: &Engine) -> Result<Vec<Point>> {
    let numbers: Vec<u8> = (0..POINTS as u8).collect();
    let messages: Vec<&[u8]> = numbers.chunks(1).collect();
    let mut points = vec![Point::IDENTITY; POINTS];
    hash_to_curve_vartime(engine, b"constant time", &messages, &mut points)?;
    points[2] = Point::IDENTITY;
    Ok(points)
}

/// crabgrind 0.1.9 reports success as an error. The leaks on purpose show that the marks hold.
fn mark<T>(values: &mut [T], state: MemState) {
    mark_mem(values.as_mut_ptr().cast(), size_of_val(values), state).ok();
}

#[inline(never)]
fn branch_on(byte: u8) {
    if byte & 1 == 1 {
        black_box(byte);
    }
}

#[inline(never)]
fn index_by(byte: u8) {
    let table = black_box([0u8; 2]);
    black_box(table[usize::from(byte & 1)]);
}
