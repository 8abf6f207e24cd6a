"""The trigger: L1, the HLT with its own tracking, the menu, rates, and the farm. docs/trigger.md is its manual."""
