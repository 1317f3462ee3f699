//! The Stan language: lexer, parser, type checker and messages.
