//! The numbers by which the parts of a kernel's table name each other.

macro_rules! index {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $int);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index!(/** An index into a table's `sites`. */ SiteId(u32));
index!(/** An index into a table's `runs`. */ RunId(u32));
index!(/** An index into a table's `points`. */ PointId(u32));
index!(/** An index into a table's `contexts`. */ ContextId(u32));
index!(/** Tells apart a kernel's counters. */ CounterId(u32));
index!(/** Tells apart a kernel's routes. */ RouteId(u32));
index!(/** One of a record's scalar words. */ Scalar(u8));
index!(/** One of a record's vectors: a word for each lane, meaningless where EXEC is clear. */ Vector(u8));
