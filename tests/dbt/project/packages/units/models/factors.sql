select {{ var('knot') }} as knot, {{ var('mile') }} as mile, {{ units.label('km') }} as unit
