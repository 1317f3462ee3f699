// Counter-based random numbers. Each is a pure function of the chain's key, the iteration and an index, so the draws
// depend neither on how a run is cut into dispatches nor on how many invocations share a chain.

// Indices within one iteration.
const JITTER_DRAW = 0u;
const ACCEPT_DRAW = 1u;
const GIBBS_DRAWS = 2u;
const MOMENTUM_DRAWS = 4u;
const TREE_DRAWS = 0x80000000u;

// The 64-bit key of the present iteration.
var<private> stream_low: u32;
var<private> stream_high: u32;

// Wellons's `triple32` permutation of a Weyl sequence. One half of the key offsets the sequence and the other enters
// after the first round, so two keys never give shifted copies of one stream.
fn keyed_hash(low: u32, high: u32, index: u32) -> u32 {
    var bits = low + index * 0x9e3779b9u;
    bits = ((bits ^ (bits >> 17u)) * 0xed5ad4bbu) ^ high;
    bits = (bits ^ (bits >> 11u)) * 0xac4c1b51u;
    bits = (bits ^ (bits >> 15u)) * 0x31848babu;
    return bits ^ (bits >> 14u);
}

fn open_stream(key_low: u32, key_high: u32, number: u32) {
    stream_low = keyed_hash(key_low, key_high, number);
    stream_high = keyed_hash(key_high, key_low, number);
}

fn random_bits(index: u32) -> u32 {
    return keyed_hash(stream_low, stream_high, index);
}

// On the open interval (0, 1): 23 bits, so that f32 holds every value exactly.
fn random_uniform(index: u32) -> real {
    return fma(real(i32(random_bits(index) >> 9u)), real(1.0 / 8388608.0), real(0.5 / 8388608.0));
}

struct NormalPair {
    first: real,
    second: real,
}

// Box-Muller, from draws `index` and `index + 1`. The radius takes 31 bits, which carries the tails to 6.6.
fn random_normals(index: u32) -> NormalPair {
    let tail = fma(real(i32(random_bits(index) >> 1u)), real(1.0 / 2147483648.0), real(0.5 / 2147483648.0));
    let radius = sqrt(abs(2.0 * real_log(tail)));
    let angle = real(bitcast<i32>(random_bits(index + 1u))) * real(3.141592653589793 / 2147483648.0);
    return NormalPair(radius * real_cos(angle), radius * real_sin(angle));
}
