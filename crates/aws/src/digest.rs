/// 64-bit FNV-1, for names that must come out the same in every process.
pub(crate) fn digest(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| hash.wrapping_mul(0x0100_0000_01b3) ^ u64::from(byte))
}
