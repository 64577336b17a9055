//! The instructions that the JIT uses, each as its word and its assembly text.
//!
//! A capital letter in the text stands for a [`Field`] of the word, and `U*8` for that field times 8.

use crate::jit::inst::{Memory, VectorUnit};

/// An instruction's word. The fields that have not been filled in are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(pub u32);

/// Some neighbouring bits of a word.
#[derive(Clone, Copy)]
pub struct Field {
    pub letter: char,
    lowest: u32,
    bits: u32,
    is_signed: bool,
}

macro_rules! fields {
    ($($(#[$about:meta])* $name:ident = $letter:literal, $bits:expr, $kind:ty;)*) => {
        $($(#[$about])* pub const $name: Field =
            Field { letter: $letter, lowest: $bits.start, bits: $bits.end - $bits.start, is_signed: <$kind>::MIN != 0 };)*
        pub const FIELDS: &[Field] = &[$($name),*];
    };
}

fields! {
    /// The register that is written, or that a load, a store or a jump is about.
    RD = 'D', 0..5, u32;
    /// The sources.
    RN = 'N', 5..10, u32;
    RM = 'M', 16..21, u32;
    /// An addend, or the second register of a pair.
    RA = 'A', 10..15, u32;
    /// Whether the lanes are `2d` rather than `4s`.
    WIDE = 'T', 22..23, u32;
    /// The bits of a lane plus a count, and twice those bits less a count.
    LEFT = 'L', 16..23, u32;
    RIGHT = 'R', 16..23, u32;
    UNSIGNED = 'U', 10..22, u32;
    SIGNED = 'S', 12..21, i32;
    PAIR_OFFSET = 'P', 15..22, i32;
    HALF_WORD = 'H', 5..21, u32;
    /// How far the source `M` is shifted left.
    SCALE = 'K', 10..16, u32;
    FIRST_BYTE = 'E', 11..15, u32;
    /// The words from a jump to its target.
    NEAR = 'C', 5..24, i32;
    FAR = 'J', 0..26, i32;
}

impl Field {
    pub const fn mask(self) -> u32 {
        ((1 << self.bits) - 1) << self.lowest
    }

    pub fn of(self, word: u32) -> i32 {
        let top = word << (32 - self.lowest - self.bits);
        if self.is_signed { top as i32 >> (32 - self.bits) } else { (top >> (32 - self.bits)) as i32 }
    }

    pub fn can_hold(self, value: i32) -> bool {
        self.of(Opcode(0).with(self, value).0) == value
    }
}

impl Opcode {
    #[inline]
    pub const fn with(self, field: Field, value: i32) -> Opcode {
        Opcode(self.0 | (value as u32) << field.lowest & field.mask())
    }

    /// The form of an instruction with a `T` for wide or for narrow lanes.
    pub const fn sized(self, wide: bool) -> Opcode {
        self.with(WIDE, wide as i32)
    }

    /// Allocation would swap two sources only to read the last from memory.
    pub fn commutes(self) -> bool {
        false
    }

    pub fn can_read(self, _: Memory, _: VectorUnit) -> bool {
        false
    }
}

/// Defines a constant for each instruction, or an array for several, and lists them all in `SYNTAX`.
macro_rules! opcodes {
    ($($(#[$about:meta])* $name:ident = $($word:literal $text:literal),+;)*) => {
        $(opcodes!($(#[$about])* $name: $($word),+);)*
        pub const SYNTAX: &[(u32, &str)] = &[$($(($word, $text)),+),*];
    };
    ($(#[$about:meta])* $name:ident: $word:literal) => {
        $(#[$about])* pub const $name: Opcode = Opcode($word);
    };
    ($(#[$about:meta])* $name:ident: $($word:literal),+) => {
        $(#[$about])* pub const $name: [Opcode; [$(Opcode($word)),+].len()] = [$(Opcode($word)),+];
    };
}

opcodes! {
    // Floats.
    FADD = 0x4e20_d400 "fadd vD.T, vN.T, vM.T";
    FADDP = 0x6e20_d400 "faddp vD.T, vN.T, vM.T";
    FSUB = 0x4ea0_d400 "fsub vD.T, vN.T, vM.T";
    FMUL = 0x6e20_dc00 "fmul vD.T, vN.T, vM.T";
    FDIV = 0x6e20_fc00 "fdiv vD.T, vN.T, vM.T";
    FMIN = 0x4ea0_f400 "fmin vD.T, vN.T, vM.T";
    FMAX = 0x4e20_f400 "fmax vD.T, vN.T, vM.T";
    FMLA = 0x4e20_cc00 "fmla vD.T, vN.T, vM.T";
    FMLS = 0x4ea0_cc00 "fmls vD.T, vN.T, vM.T";
    FABS = 0x4ea0_f800 "fabs vD.T, vN.T";
    FNEG = 0x6ea0_f800 "fneg vD.T, vN.T";
    FSQRT = 0x6ea1_f800 "fsqrt vD.T, vN.T";
    FRINTN = 0x4e21_8800 "frintn vD.T, vN.T";
    FRINTM = 0x4e21_9800 "frintm vD.T, vN.T";
    FRINTP = 0x4ea1_8800 "frintp vD.T, vN.T";
    FRINTZ = 0x4ea1_9800 "frintz vD.T, vN.T";

    // Integers. Of two forms, the first takes the low half of its sources, and the second the high half.
    ADD = 0x4ea0_8400 "add vD.T, vN.T, vM.T";
    SUB = 0x6ea0_8400 "sub vD.T, vN.T, vM.T";
    ABS = 0x4ea0_b800 "abs vD.T, vN.T";
    NEG = 0x6ea0_b800 "neg vD.T, vN.T";
    MUL = 0x4ea0_9c00 "mul vD.4s, vN.4s, vM.4s";
    MLA = 0x4ea0_9400 "mla vD.4s, vN.4s, vM.4s";
    SMIN = 0x4ea0_6c00 "smin vD.4s, vN.4s, vM.4s";
    SMAX = 0x4ea0_6400 "smax vD.4s, vN.4s, vM.4s";
    UMIN = 0x6ea0_6c00 "umin vD.4s, vN.4s, vM.4s";
    UMULL = 0x2ea0_c000 "umull vD.2d, vN.2s, vM.2s", 0x6ea0_c000 "umull2 vD.2d, vN.4s, vM.4s";
    UMLAL = 0x2ea0_8000 "umlal vD.2d, vN.2s, vM.2s", 0x6ea0_8000 "umlal2 vD.2d, vN.4s, vM.4s";
    SHLL = 0x2ea1_3800 "shll vD.2d, vN.2s, #32", 0x6ea1_3800 "shll2 vD.2d, vN.4s, #32";
    ADDHN = 0x0e20_4000 "addhn vD.8b, vN.8h, vM.8h";
    /// The sum of narrow lanes, and of wide ones.
    ADD_ACROSS = 0x4eb1_b800 "addv sD, vN.4s", 0x5ef1_b800 "addp dD, vN.2d";

    // Lanes of 8 bits, and of 16.
    ADD_SHORT = 0x4e20_8400 "add vD.16b, vN.16b, vM.16b", 0x4e60_8400 "add vD.8h, vN.8h, vM.8h";
    SUB_SHORT = 0x6e20_8400 "sub vD.16b, vN.16b, vM.16b", 0x6e60_8400 "sub vD.8h, vN.8h, vM.8h";
    SMIN_SHORT = 0x4e20_6c00 "smin vD.16b, vN.16b, vM.16b", 0x4e60_6c00 "smin vD.8h, vN.8h, vM.8h";
    UMIN_SHORT = 0x6e20_6c00 "umin vD.16b, vN.16b, vM.16b", 0x6e60_6c00 "umin vD.8h, vN.8h, vM.8h";
    SMAX_SHORT = 0x4e20_6400 "smax vD.16b, vN.16b, vM.16b", 0x4e60_6400 "smax vD.8h, vN.8h, vM.8h";
    UMAX_SHORT = 0x6e20_6400 "umax vD.16b, vN.16b, vM.16b", 0x6e60_6400 "umax vD.8h, vN.8h, vM.8h";
    DUP_SHORT = 0x4e01_0400 "dup vD.16b, vN.b[0]", 0x4e02_0400 "dup vD.8h, vN.h[0]";
    // Lanes of 16 bits alone.
    MUL_SHORT = 0x4e60_9c00 "mul vD.8h, vN.8h, vM.8h";
    UMULL_SHORT = 0x2e60_c000 "umull vD.4s, vN.4h, vM.4h", 0x6e60_c000 "umull2 vD.4s, vN.8h, vM.8h";
    ODD_SHORTS = 0x4e40_5800 "uzp2 vD.8h, vN.8h, vM.8h";
    USHL_SHORT = 0x6e60_4400 "ushl vD.8h, vN.8h, vM.8h";
    SSHL_SHORT = 0x4e60_4400 "sshl vD.8h, vN.8h, vM.8h";

    // Shifts.
    SHL = 0x4f00_5400 "shl vD.T, vN.T, #L";
    UQSHL = 0x6f00_7400 "uqshl vD.T, vN.T, #L";
    USHR = 0x6f00_0400 "ushr vD.T, vN.T, #R";
    SSHR = 0x4f00_0400 "sshr vD.T, vN.T, #R";
    USHL = 0x6ea0_4400 "ushl vD.T, vN.T, vM.T";
    SSHL = 0x4ea0_4400 "sshl vD.T, vN.T, vM.T";

    // Comparisons.
    FCMEQ = 0x4e20_e400 "fcmeq vD.T, vN.T, vM.T";
    FCMGE = 0x6e20_e400 "fcmge vD.T, vN.T, vM.T";
    FCMGT = 0x6ea0_e400 "fcmgt vD.T, vN.T, vM.T";
    FACGE = 0x6e20_ec00 "facge vD.T, vN.T, vM.T";
    FACGT = 0x6ea0_ec00 "facgt vD.T, vN.T, vM.T";
    CMEQ = 0x6ea0_8c00 "cmeq vD.T, vN.T, vM.T";
    CMGE = 0x4ea0_3c00 "cmge vD.T, vN.T, vM.T";
    CMGT = 0x4ea0_3400 "cmgt vD.T, vN.T, vM.T";
    CMHS = 0x6ea0_3c00 "cmhs vD.T, vN.T, vM.T";
    CMHI = 0x6ea0_3400 "cmhi vD.T, vN.T, vM.T";
    CMTST = 0x4ea0_8c00 "cmtst vD.T, vN.T, vM.T";

    // Bits.
    AND = 0x4e20_1c00 "and vD.16b, vN.16b, vM.16b";
    BIC = 0x4e60_1c00 "bic vD.16b, vN.16b, vM.16b";
    ORR = 0x4ea0_1c00 "orr vD.16b, vN.16b, vM.16b";
    ORN = 0x4ee0_1c00 "orn vD.16b, vN.16b, vM.16b";
    EOR = 0x6e20_1c00 "eor vD.16b, vN.16b, vM.16b";
    BSL = 0x6e60_1c00 "bsl vD.16b, vN.16b, vM.16b";
    BIT = 0x6ea0_1c00 "bit vD.16b, vN.16b, vM.16b";
    BIF = 0x6ee0_1c00 "bif vD.16b, vN.16b, vM.16b";
    MVN = 0x6e20_5800 "mvn vD.16b, vN.16b";

    // Conversions, with two forms for the two halves of the narrow vector.
    FCVTZS = 0x4ea1_b800 "fcvtzs vD.T, vN.T";
    SCVTF = 0x4e21_d800 "scvtf vD.T, vN.T";
    FCVTL = 0x0e61_7800 "fcvtl vD.2d, vN.2s", 0x4e61_7800 "fcvtl2 vD.2d, vN.4s";
    FCVTN = 0x0e61_6800 "fcvtn vD.2s, vN.2d", 0x4e61_6800 "fcvtn2 vD.4s, vN.2d";
    FROM_HALF = 0x0e21_7800 "fcvtl vD.4s, vN.4h", 0x4e21_7800 "fcvtl2 vD.4s, vN.8h";
    TO_HALF = 0x0e21_6800 "fcvtn vD.4h, vN.4s";
    SXTL = 0x0f20_a400 "sxtl vD.2d, vN.2s", 0x4f20_a400 "sxtl2 vD.2d, vN.4s";
    UXTL = 0x2f20_a400 "uxtl vD.2d, vN.2s", 0x6f20_a400 "uxtl2 vD.2d, vN.4s";
    SXTL_16 = 0x0f10_a400 "sxtl vD.4s, vN.4h", 0x4f10_a400 "sxtl2 vD.4s, vN.8h";
    UXTL_16 = 0x2f10_a400 "uxtl vD.4s, vN.4h", 0x6f10_a400 "uxtl2 vD.4s, vN.8h";
    SXTL_8 = 0x0f08_a400 "sxtl vD.8h, vN.8b", 0x4f08_a400 "sxtl2 vD.8h, vN.16b";
    UXTL_8 = 0x2f08_a400 "uxtl vD.8h, vN.8b", 0x6f08_a400 "uxtl2 vD.8h, vN.16b";
    /// The two steps from narrow lanes to bytes.
    PACK = 0x4e40_1800 "uzp1 vD.8h, vN.8h, vM.8h", 0x4e00_1800 "uzp1 vD.16b, vN.16b, vM.16b";

    // Moves of lanes.
    UZP = 0x4e80_1800 "uzp1 vD.T, vN.T, vM.T", 0x4e80_5800 "uzp2 vD.T, vN.T, vM.T";
    ZIP = 0x4e80_3800 "zip1 vD.T, vN.T, vM.T", 0x4e80_7800 "zip2 vD.T, vN.T, vM.T";
    TRN = 0x4e80_2800 "trn1 vD.T, vN.T, vM.T", 0x4e80_6800 "trn2 vD.T, vN.T, vM.T";
    EXT = 0x6e00_0000 "ext vD.16b, vN.16b, vM.16b, #E";
    TBL = 0x4e00_0000 "tbl vD.16b, {vN.16b}, vM.16b";
    TBX = 0x4e00_1000 "tbx vD.16b, {vN.16b}, vM.16b";
    DUP = 0x4e04_0400 "dup vD.4s, vN.s[0]", 0x4e08_0400 "dup vD.2d, vN.d[0]";
    WORD_TO_GPR = 0x9e66_0000 "fmov xD, dN", 0x4e18_3c00 "umov xD, vN.d[1]";
    SMOV = 0x4e04_2c00 "smov xD, vN.s[0]";

    // Vectors in memory. An array has a form for each size, from one byte up.
    LOAD =
        0x3d40_0000 "ldr bD, [xN, #U]",
        0x7d40_0000 "ldr hD, [xN, #U*2]",
        0xbd40_0000 "ldr sD, [xN, #U*4]",
        0xfd40_0000 "ldr dD, [xN, #U*8]",
        0x3dc0_0000 "ldr qD, [xN, #U*16]";
    STORE =
        0x3d00_0000 "str bD, [xN, #U]",
        0x7d00_0000 "str hD, [xN, #U*2]",
        0xbd00_0000 "str sD, [xN, #U*4]",
        0xfd00_0000 "str dD, [xN, #U*8]",
        0x3d80_0000 "str qD, [xN, #U*16]";
    LOAD_INDEXED =
        0x3c60_6800 "ldr bD, [xN, xM]",
        0x7c60_7800 "ldr hD, [xN, xM, lsl #1]",
        0xbc60_7800 "ldr sD, [xN, xM, lsl #2]",
        0xfc60_7800 "ldr dD, [xN, xM, lsl #3]";
    LOAD_COPIES =
        0x4d40_c000 "ld1r {vD.16b}, [xN]",
        0x4d40_c400 "ld1r {vD.8h}, [xN]",
        0x4d40_c800 "ld1r {vD.4s}, [xN]",
        0x4d40_cc00 "ld1r {vD.2d}, [xN]";
    /// These write the start of one narrow lane.
    LOAD_LANE_1 =
        0x0d40_1000 "ld1 {vD.b}[4], [xN]",
        0x0d40_5000 "ld1 {vD.h}[2], [xN]",
        0x0d40_9000 "ld1 {vD.s}[1], [xN]";
    LOAD_LANE_2 =
        0x4d40_0000 "ld1 {vD.b}[8], [xN]",
        0x4d40_4000 "ld1 {vD.h}[4], [xN]",
        0x4d40_8000 "ld1 {vD.s}[2], [xN]",
        0x4d40_8400 "ld1 {vD.d}[1], [xN]";
    LOAD_LANE_3 =
        0x4d40_1000 "ld1 {vD.b}[12], [xN]",
        0x4d40_5000 "ld1 {vD.h}[6], [xN]",
        0x4d40_9000 "ld1 {vD.s}[3], [xN]";
    LDUR = 0x3cc0_0000 "ldur qD, [xN, #S]";
    STUR = 0x3c80_0000 "stur qD, [xN, #S]";
    LDP = 0xad40_0000 "ldp qD, qA, [xN, #P*16]";
    STP = 0xad00_0000 "stp qD, qA, [xN, #P*16]";

    /// Two general registers, or the low halves of two vectors.
    PUSH = 0xa9bf_03e0 "stp xD, xA, [sp, #-16]!", 0x6dbf_03e0 "stp dD, dA, [sp, #-16]!";
    POP = 0xa8c1_03e0 "ldp xD, xA, [sp], #16", 0x6cc1_03e0 "ldp dD, dA, [sp], #16";

    // General registers.
    LOAD_WORD = 0xf940_0000 "ldr xD, [xN, #U*8]";
    STORE_WORD = 0xf900_0000 "str xD, [xN, #U*8]";
    LOAD_BYTE = 0x3940_0000 "ldrb wD, [xN, #U]";
    MOVZ = 0xd280_0000 "movz xD, #H";
    MOVN = 0x9280_0000 "movn xD, #H";
    MOVK = 0xf2a0_0000 "movk xD, #H, lsl #16";
    /// The low and the high 32 bits.
    HALF = 0x5300_7c00 "lsr wD, wN, #0", 0xd360_fc00 "lsr xD, xN, #32";
    ADD_SMALL = 0x9100_0000 "add xD, xN, #U";
    ADD_PAGES = 0x9140_0000 "add xD, xN, #U, lsl #12";
    SUB_SMALL = 0xd100_0000 "sub xD, xN, #U";
    ADD_SCALED = 0x8b00_0000 "add xD, xN, xM, lsl #K";
    MADD = 0x9b00_0000 "madd xD, xN, xM, xA";
    CMP = 0xeb00_001f "cmp xN, xM";
    CMP_ZERO = 0xf100_001f "cmp xN, #0";
    CSEL_LO = 0x9a80_3000 "csel xD, xN, xM, lo";

    // Jumps. Those with a condition come with their opposites.
    IF_ZERO = 0xb400_0000 "cbz xD, C", 0xb500_0000 "cbnz xD, C";
    IF_BELOW = 0x5400_0003 "b.lo C", 0x5400_0002 "b.hs C";
    IF_GREATER = 0x5400_000c "b.gt C", 0x5400_000d "b.le C";
    B = 0x1400_0000 "b J";
    BL = 0x9400_0000 "bl J";
    BLR = 0xd63f_0000 "blr xN";
    RET = 0xd65f_03c0 "ret";
    /// `bti c`, which lets a call land here where the system checks that. Elsewhere it does nothing.
    LANDING = 0xd503_245f "hint #34";
}
