//! Weights that take few values, as those of flags and of one-hot features do. They are bins.

/// The most values of such a line of weights.
pub const MOST_LEVELS: usize = 32;
/// On fewer rows, looking for levels costs more than it can save.
const LEAST_ROWS: usize = 4096;
const SAMPLE: usize = 128;

/// The distinct weights, if they are few. Then it appends each weight's place in them to `codes`.
pub fn find_levels_vartime<Weight: Copy + Ord>(
    weights: &[Weight],
    codes: &mut Vec<u8>,
) -> Option<Vec<Weight>> {
    if weights.len() < LEAST_ROWS {
        return None;
    }
    let step = weights.len() / SAMPLE;
    let mut sample: Vec<Weight> = weights.iter().step_by(step).copied().collect();
    sample.sort_unstable();
    // Values that a sample has once stand for those that it has missed.
    let seen_once = sample.chunk_by(PartialEq::eq).filter(|run| run.len() == 1);
    if seen_once.count() > 4 {
        return None;
    }
    sample.dedup();
    let start = codes.len();
    codes.resize(start + weights.len(), 0);
    let levels = encode_vartime(weights, sample, &mut codes[start..]);
    if levels.is_none() {
        codes.truncate(start);
    }
    levels
}

/// The known levels take a pass each, with no branch. The rare ones are then looked up.
fn encode_vartime<Weight: Copy + Ord>(
    weights: &[Weight],
    mut levels: Vec<Weight>,
    codes: &mut [u8],
) -> Option<Vec<Weight>> {
    const TILE: usize = 512;
    const UNKNOWN: u8 = u8::MAX;
    let known = levels.len();
    for (weights, codes) in weights.chunks(TILE).zip(codes.chunks_mut(TILE)) {
        codes.fill(UNKNOWN);
        for (place, level) in (0..).zip(&levels[..known]) {
            for (code, weight) in codes.iter_mut().zip(weights) {
                *code = if weight == level { place } else { *code };
            }
        }
        if codes.contains(&UNKNOWN) {
            let pairs = codes.iter_mut().zip(weights);
            for (code, weight) in pairs.filter(|(code, _)| **code == UNKNOWN) {
                let place = levels.iter().position(|level| level == weight);
                *code = place.unwrap_or(levels.len()) as u8;
                levels.extend(place.is_none().then_some(*weight));
                if levels.len() > MOST_LEVELS {
                    return None;
                }
            }
        }
    }
    (levels.len() <= MOST_LEVELS).then_some(levels)
}
