/// Declares a `repr(C)` structure with its size and each field's offset, in bytes, and asserts them.
macro_rules! layout {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident[$bytes:literal] {
            $($(#[$field_attribute:meta])* $offset:literal $visibility:vis $field:ident: $type:ty,)*
        }
    ) => {
        #[repr(C)]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* $visibility $field: $type,)*
        }

        const _: () = {
            assert!(size_of::<$name>() == $bytes);
            $(assert!(std::mem::offset_of!($name, $field) == $offset);)*
        };
    };
}

pub(super) use layout;
