"""Tables, units, kinematics, jet clustering, random streams, settings and compilation."""
