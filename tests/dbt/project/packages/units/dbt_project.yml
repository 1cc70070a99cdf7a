name: units
config-version: 2
vars: { knot: 2, mile: 1.609 }
