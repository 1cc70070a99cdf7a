packages:
  - local: packages/units
