//! Reads the tables that loggers, historians and spreadsheets save.
