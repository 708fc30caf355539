mod generated;
mod objdump;
