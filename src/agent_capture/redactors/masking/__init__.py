"""How `mask` finds and replaces values. Importing these modules compiles their patterns."""
