//! The folder, its makefile and its launchers.

use std::fs;
use std::process::Command;

use crate::support::{COIN, Desk, console, executable};

#[test]
fn a_folder_that_is_not_ours_is_left_alone() {
    let desk = Desk::empty();
    desk.write("real/makefile", "CMDSTAN_VERSION := 2.39.0\n");
    desk.write("notes/todo.txt", "mine");
    for name in ["real", "notes", "notes/todo.txt"] {
        desk.fails(&format!("gpu-hmc cmdstan {name}"), 1, "left alone");
    }
    assert_eq!(desk.read("real/makefile"), "CMDSTAN_VERSION := 2.39.0\n");
    assert_eq!(fs::read_dir(desk.path("notes")).unwrap().count(), 1);
}

#[test]
fn a_refresh_keeps_the_local_settings_and_any_tool_that_is_not_ours() {
    let desk = Desk::with_model(COIN);
    desk.write("folder/make/local", "STANCFLAGS += --O1\nSTAN_THREADS=true\n");
    desk.run("gpu-hmc cmdstan folder");
    // This takes a shell, which Wine lacks. Rtools has one.
    if cfg!(unix) {
        let flags = console(Command::new("make").args(["-s", "print-STANCFLAGS"]).current_dir(desk.path("folder")), 0);
        assert_eq!(flags, "STANCFLAGS = --O1\n");
    }
    console(desk.make("model").arg("--always-make"), 0);
    assert!(desk.run("model info").contains("STAN_THREADS=true"));

    desk.write(&executable("folder/bin/stanc"), "the real one");
    desk.fails("gpu-hmc cmdstan folder", 1, "left alone");
    assert_eq!(desk.read(&executable("folder/bin/stanc")), "the real one");
}

#[test]
fn an_executable_carries_its_program_and_includes_in_either_form() {
    for option in ["", "--copies"] {
        let desk = Desk::empty();
        desk.run(&format!("gpu-hmc cmdstan folder {option}"));
        desk.write("two words/seven.stan", "real seven() { return 7; }");
        desk.write("model.stan", "functions {\n#include seven.stan\n} generated quantities { real x = seven(); }");
        let flags = format!("STANCFLAGS += --include-paths='{}' --name='named'", desk.slashed("two words"));
        console(desk.make("model").arg(flags), 0);
        fs::rename(desk.path(&executable("model")), desk.path(&executable("moved"))).unwrap();
        fs::remove_file(desk.path("model.stan")).unwrap();
        ["two words", "folder"].iter().for_each(|name| fs::remove_dir_all(desk.path(name)).unwrap());

        desk.run("moved sample num_samples=2");
        let output = desk.csv("output.csv");
        assert_eq!(output.column("x"), [7.0; 2]);
        assert!(output.text.contains("# model = named\n"));
        let is_script = fs::read(desk.path(&executable("moved"))).unwrap().starts_with(b"#!/bin/sh");
        assert_eq!(is_script, cfg!(unix) && option.is_empty());
    }
}

#[test]
fn text_in_names_and_programs_stays_text() {
    let desk = Desk::with_model(COIN);
    let name = if cfg!(windows) { "it's`pwd`&hit" } else { "it's`pwd>hit`&\"x" };
    desk.write(&format!("{name}.stan"), "// '\n// `pwd > hit` \"\ntransformed data { print(\"$(pwd > hit)\"); }");
    console(desk.make(name).arg(format!("STANCFLAGS+=--filename-in-msg={name}.stan")), 0);
    assert!(desk.run(&format!("{name} sample")).contains("$(pwd > hit)"));
    assert!(!desk.path("hit").exists() && !desk.path("folder/hit").exists());
}

#[test]
#[cfg(unix)]
fn a_launcher_follows_a_command_that_has_moved_or_says_what_to_do() {
    let desk = Desk::empty();
    fs::create_dir(desk.path("old")).unwrap();
    // Written by another process, since a file that any thread of this one holds open cannot be run.
    console(Command::new("cp").arg(env!("CARGO_BIN_EXE_gpu-hmc")).arg(desk.path("old")), 0);
    desk.run("old/gpu-hmc cmdstan folder");
    fs::rename(desk.path("old"), desk.path("new")).unwrap();
    let stanc =
        |path: &str, status| console(desk.command("folder/bin/stanc --version").env("PATH", desk.path(path)), status);
    assert!(stanc("new", 0).starts_with("stanc3 v2.39.0"));
    assert!(stanc("old", 1).contains("gpu-hmc cmdstan FOLDER"));
}

#[test]
fn what_needs_cpp_says_so() {
    let desk = Desk::with_model(COIN);
    desk.write("external.stan", "functions { real f(real x); } model { target += f(1); }");
    assert!(console(desk.make("external").arg("STANCFLAGS+=--allow-undefined"), 2).contains("external C++"));
    assert!(console(desk.make("model").args(["--always-make", "USER_HEADER=f.hpp"]), 2).contains("external C++"));
    assert!(
        console(Command::new("make").arg("print-CXXFLAGS").current_dir(desk.path("folder")), 2).contains("compile C++")
    );
}
