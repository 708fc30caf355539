//! The form of the generated list of operations.

macro_rules! define_ops {
    ($($variant:ident = $name:literal,)*) => {
        /// An operation, whatever its encoding. It is named after gfx942's mnemonic if CDNA has it, else after
        /// gfx1100's, else after gfx1201's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(non_camel_case_types, reason = "an underscore keeps numbers apart")]
        pub enum Op {
            $($variant,)*
        }

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The mnemonic that the variant is named after.
            pub fn name(self) -> &'static str {
                static NAMES: &[&str] = &[$($name,)*];
                NAMES[self as usize]
            }
        }
    };
}
pub(super) use define_ops;
