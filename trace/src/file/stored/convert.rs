//! Declares stored types together with their conversions, so that a working type cannot change unnoticed: a field
//! or variant that has no stored form does not compile.

/// The working types that have a stored form of the same name.
pub mod working {
    pub use crate::model::checks::*;
    pub use crate::model::footprint::*;
    pub use crate::model::host::*;
    pub use crate::model::metadata::*;
    pub use crate::model::ranges::Ranges;
    pub use crate::model::table::*;
}

pub trait Load {
    type Working;

    fn load(self) -> Self::Working;
}

pub trait Store: Load {
    fn store(working: &Self::Working) -> Self;
}

macro_rules! unchanged {
    ($($plain:ty),*) => {$(
        impl Load for $plain {
            type Working = Self;

            fn load(self) -> Self {
                self
            }
        }

        impl Store for $plain {
            fn store(working: &Self) -> Self {
                working.to_owned()
            }
        }
    )*};
}

unchanged!(bool, u8, u16, u32, u64, i32, i64, String, (u64, u64));

impl<T: Load> Load for Option<T> {
    type Working = Option<T::Working>;

    fn load(self) -> Self::Working {
        self.map(T::load)
    }
}

impl<T: Store> Store for Option<T> {
    fn store(working: &Self::Working) -> Self {
        working.as_ref().map(T::store)
    }
}

impl<T: Load> Load for Vec<T> {
    type Working = Vec<T::Working>;

    fn load(self) -> Self::Working {
        self.into_iter().map(T::load).collect()
    }
}

impl<T: Store> Store for Vec<T> {
    fn store(working: &Self::Working) -> Self {
        working.iter().map(T::store).collect()
    }
}

impl<T: Load, const N: usize> Load for [T; N] {
    type Working = [T::Working; N];

    fn load(self) -> Self::Working {
        self.map(T::load)
    }
}

impl<T: Store, const N: usize> Store for [T; N] {
    fn store(working: &Self::Working) -> Self {
        working.each_ref().map(T::store)
    }
}

/// Types that are only read. After a list of fields, `+ { field: value }` gives those that the working type has gained.
macro_rules! loaded {
    ($($(#[$attribute:meta])* $kind:ident $name:ident $body:tt $(+ $gained:tt)?;)*) => {
        $(loaded!(@one $(#[$attribute])* $kind $name $body $($gained)?);)*
    };
    (@one $(#[$attribute:meta])* struct $name:ident($inner:ty)) => {
        #[derive(serde::Deserialize)]
        $(#[$attribute])*
        pub struct $name($inner);

        impl Load for $name {
            type Working = working::$name;

            fn load(self) -> Self::Working {
                working::$name(self.0.load())
            }
        }
    };
    (
        @one $(#[$attribute:meta])* struct $name:ident { $($(#[$own:meta])* $field:ident: $type:ty),* $(,)? }
        $({ $($gained:tt)* })?
    ) => {
        #[derive(serde::Deserialize)]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$own])* $field: $type),*
        }

        impl Load for $name {
            type Working = working::$name;

            fn load(self) -> Self::Working {
                working::$name { $($field: self.$field.load(),)* $($($gained)*)? }
            }
        }
    };
    (
        @one $(#[$attribute:meta])* enum $name:ident {$(
            $variant:ident $(($value:ident: $inner:ty))?
            $({ $($(#[$own:meta])* $field:ident: $type:ty),* $(,)? } $(+ { $($gained:tt)* })?)?
        ),* $(,)?}
    ) => {
        #[derive(serde::Deserialize)]
        $(#[$attribute])*
        pub enum $name {
            $($variant $(($inner))? $({ $($(#[$own])* $field: $type),* })?),*
        }

        impl Load for $name {
            type Working = working::$name;

            fn load(self) -> Self::Working {
                match self {$(
                    Self::$variant $(($value))? $({ $($field),* })? => {
                        working::$name::$variant $(($value.load()))? $({ $($field: $field.load(),)* $($($gained)*)? })?
                    }
                )*}
            }
        }
    };
}

/// Types that are written too.
macro_rules! stored {
    ($($(#[$attribute:meta])* $kind:ident $name:ident $body:tt $(+ $gained:tt)?;)*) => {$(
        loaded!(@one #[derive(serde::Serialize)] $(#[$attribute])* $kind $name $body $($gained)?);

        impl Store for $name {
            fn store(working: &Self::Working) -> Self {
                stored!(@from working $kind $name $body)
            }
        }
    )*};
    (@from $working:ident struct $name:ident($inner:ty)) => {
        Self(Store::store(&$working.0))
    };
    (@from $working:ident struct $name:ident { $($(#[$own:meta])* $field:ident: $type:ty),* $(,)? }) => {
        Self { $($field: Store::store(&$working.$field)),* }
    };
    (
        @from $working:ident enum $name:ident {$(
            $variant:ident $(($value:ident: $inner:ty))? $({ $($(#[$own:meta])* $field:ident: $type:ty),* $(,)? })?
        ),* $(,)?}
    ) => {
        match $working {$(
            working::$name::$variant $(($value))? $({ $($field),* })? => {
                Self::$variant $((Store::store($value)))? $({ $($field: Store::store($field)),* })?
            }
        )*}
    };
}

pub(super) use {loaded, stored};
