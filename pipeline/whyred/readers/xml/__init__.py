"""Reports in XML: JUnit and TRX."""
