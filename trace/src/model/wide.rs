//! Lets loops over a wave's lanes use the host's wide vectors, although the build assumes none.

/// Runs `work`, compiled for AVX2 if the host has it. That holds only for what is inlined, so mark the closure and
/// its callees `#[inline(always)]`.
#[inline(always)]
pub fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn wide<T>(work: impl FnOnce() -> T) -> T {
        work()
    }

    let is_available = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt");
    // SAFETY: the host has the features.
    if is_available { unsafe { wide(work) } } else { work() }
}
