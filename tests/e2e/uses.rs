//! A read is never excused as unused if its value reaches the output.
//!
//! Kernels are generated from loops, conditions, selects, shuffles and calls. Running one with a changed word shows whether
//! that word matters, and each that does must have a finding when another wave stores to it.

use std::fs;

use consan_harness::{Build, CLEAN, Config, Consan, RACE, fixture};
use consan_trace::Trace;
use fastrand::Rng;

const KERNELS: usize = 24;
/// Each reads four words of its own.
const MOST_LOADS: usize = 16;
const MOST_DEPTH: usize = 3;
const VARIABLES: [&str; 4] = ["a", "b", "c", "d"];
const COUNTERS: [&str; 2] = ["i", "j"];

#[test]
fn each_word_that_changes_the_output_has_its_race() {
    let frame = fs::read_to_string(fixture("model/uses.h")).unwrap();
    for (seed, config) in (0..).zip(Config::matrix("uses")) {
        let mut rng = Rng::with_seed(seed);
        let bodies = Vec::from_iter((0..KERNELS).map(|_| Generator::kernel(&mut rng)));
        let kernels = bodies.iter().enumerate().map(|(index, body)| format!("KERNEL(k{index},\n{body})\n"));
        let is_global = seed % 3 == 2;
        let program = Build::text("uses.hip", &(frame.clone() + &String::from_iter(kernels))).config(config);
        let program = program.flags(if is_global { "-g0 -w -DIN_GLOBAL_MEMORY" } else { "-g0 -w" }).compile();

        let probe = Consan::sim(config.target).env("CONSAN_OPTIONS", "").program(&program).program_args(["probe"]);
        let mut missed = Vec::from_iter(probe.exits(CLEAN).stdout.lines().map(|mask| mask.parse::<u64>().unwrap()));
        assert!(missed.len() == KERNELS && missed.iter().map(|mask| mask.count_ones()).sum::<u32>() > 30);

        let memory = if is_global { "lds,global" } else { "lds" };
        let run = Consan::run(config.target).args(["--memory", memory, "-o", "trace"]).program(&program).exits(RACE);
        let start = if is_global { run.stdout.trim().parse().unwrap() } else { 0 };
        for finding in run.findings().iter().filter(|finding| finding["kind"] == "read-write") {
            let kernel: usize = finding["kernel"].as_str().unwrap()[1..].parse().unwrap();
            let write = finding["accesses"].as_array().unwrap().iter().find(|it| it["operation"] == "write").unwrap();
            missed[kernel] &= !(1 << ((write["bytes"][0].as_u64().unwrap() - start) / 4));
        }
        // Under `i == t` an address may be the same in every pass. If that word can end the loop, rule 5 makes it a flag.
        let has_polls = Vec::from_iter(Trace::open(&run.path("trace")).unwrap().dispatches().map(|dispatch| {
            dispatch.table().runs.iter().flat_map(|run| run.accesses()).any(|access| access.intent.is_poll)
        }));
        assert!(has_polls.len() == KERNELS && has_polls.iter().filter(|&&has| has).count() <= 2, "{config}");
        for ((mask, body), _) in missed.iter().zip(&bodies).zip(has_polls).filter(|(_, has_polls)| !has_polls) {
            assert_eq!(*mask, 0, "{config}, {memory}: the words {mask:#x} matter, but have no race in\n{body}");
        }
    }
}

struct Generator<'a> {
    rng: &'a mut Rng,
    loads: usize,
    stores: usize,
    loops: usize,
    depth: usize,
}

impl Generator<'_> {
    fn kernel(rng: &mut Rng) -> String {
        let statements = rng.usize(4..9);
        let mut generator = Generator { rng, loads: 0, stores: 0, loops: 0, depth: 0 };
        let mut body = String::from_iter((0..statements).map(|_| generator.statement()));
        for (row, variable) in (16..).zip(VARIABLES) {
            body += &format!("if ({}) out[{row} * 32 + t] = {variable};\n", generator.condition());
        }
        body
    }

    fn pick<'s>(&mut self, choices: &[&'s str]) -> &'s str {
        choices[self.rng.usize(..choices.len())]
    }

    /// One of the forms, with a variable for each `$`, a small number for each `#`, a counter for each `@`, a condition
    /// for each `?C`, and a word of `s` for each `?L`.
    fn fill(&mut self, forms: &[&str]) -> String {
        let (mut text, mut rest) = (String::new(), self.pick(forms));
        while let Some(at) = rest.find(['$', '#', '@', '?']) {
            let (part, length) = match &rest.as_bytes()[at..] {
                [b'$', ..] => (self.pick(&VARIABLES).to_owned(), 1),
                [b'#', ..] => (self.rng.u8(..4).to_string(), 1),
                [b'@', ..] if self.loops == 0 => ("n".to_owned(), 1),
                [b'@', ..] => (self.pick(&COUNTERS[..self.loops]).to_owned(), 1),
                [b'?', b'C', ..] => (self.condition(), 2),
                [b'?', b'L', ..] => (self.load(), 2),
                _ => ("?".to_owned(), 1),
            };
            text = text + &rest[..at] + &part;
            rest = &rest[at + length..];
        }
        text + rest
    }

    fn condition(&mut self) -> String {
        if self.rng.u8(..5) == 0 {
            return self.fill(&["((?C) && (?C))", "((?C) || (?C))", "((?C) & (?C))", "((?C) | (?C))"]);
        }
        self.fill(&["t == #", "t < 3 * #", "t % 3 != #", "n > #", "($ & 1 << #)", "$ < $", "@ == #", "@ == t"])
    }

    /// Its address changes in each pass of each loop, so it is no poll.
    fn load(&mut self) -> String {
        if self.loads == MOST_LOADS {
            return self.fill(&["$"]);
        }
        let terms = [&COUNTERS[..self.loops], &[self.pick(&["0", "0", "t"])]].concat().join(" + ");
        let index = format!("{} + (({terms}) & 3)", 4 * self.loads);
        self.loads += 1;
        match self.rng.u8(..7) {
            0 => format!("((unsigned char*)s)[4 * ({index})]"),
            1 => format!("(s[{index}] >> 8)"),
            _ => format!("s[{index}]"),
        }
    }

    fn value(&mut self) -> String {
        match self.rng.u8(..14) {
            0..6 => self.fill(&["?L", "?L", "?L", "$ + ?L", "$ - ?L", "$ ^ ?L"]),
            6..8 => self.fill(&["?C ? ?L : $", "?C ? $ : $"]),
            8 if self.depth == 0 => {
                self.fill(&["__shfl($, #)", "__shfl_xor($, 1)", "__builtin_amdgcn_readfirstlane($)", "__ballot($ & 1)"])
            }
            9 => self.fill(&[
                "own[(t + n) & 3]",
                "own[#]",
                "mix($, $)",
                "(($ + 0ull) << 32 | $) * 0x9e3779b97f4a7c15 >> 32",
            ]),
            10..12 => self.fill(&[
                "({ unsigned w = ?L; (?C ? w >> 16 : $) + (?C ? w & 0xffff : 0); })",
                "({ unsigned w = ?L; ?C ? (signed char)(w >> 8 * #) : w & 0xff; })",
                "$ >> 8 * # & 0xff",
                "(short)$",
            ]),
            _ => self.fill(&["$ * 3 + $", "min($, $)", "$ & $", "$ << 8 | $ >> 4", "(float)$ * 0.5f", "0"]),
        }
    }

    fn block(&mut self) -> String {
        self.depth += 1;
        let statements = String::from_iter((0..self.rng.u8(1..4)).map(|_| self.statement()));
        self.depth -= 1;
        format!("{{\n{statements}}}\n")
    }

    fn statement(&mut self) -> String {
        let may_nest = self.depth < MOST_DEPTH;
        match self.rng.u8(..18) {
            0 if may_nest => format!("if ({}) {}", self.condition(), self.block()),
            1 if may_nest => format!("if ({}) {}else {}", self.condition(), self.block(), self.block()),
            2..5 if may_nest && self.loops < COUNTERS.len() => {
                let (counter, bound) = (COUNTERS[self.loops], self.pick(&["n", "n", "t % 3 + 1"]));
                self.loops += 1;
                let body = self.block();
                self.loops -= 1;
                format!("_Pragma(\"nounroll\") for (int {counter} = 0; {counter} < {bound}; {counter}++) {body}")
            }
            5 | 7 if self.loops > 0 => self.fill(&["if (?C) break;\n", "if (?C) continue;\n"]),
            8 if may_nest => {
                let (selector, [first, second, other]) =
                    (self.fill(&["t % 4", "$ & 3"]), [(); 3].map(|_| self.block()));
                format!("switch ({selector}) {{\ncase 0: {first}case 1: {second}break;\ndefault: {other}}}\n")
            }
            6 => {
                self.stores += 1;
                self.fill(&[&format!("if (?C) out[{} * 32 + t] = $;\n", self.stores % 16), "own[(t + @) & 3] = $;\n"])
            }
            _ => format!("{} = {};\n", self.pick(&VARIABLES), self.value()),
        }
    }
}
