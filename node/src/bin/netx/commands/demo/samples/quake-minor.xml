<?xml version="1.0" encoding="UTF-8"?>
<earthquake id="sample-7" agency="seismic.example">
  <time>2026-03-14T07:12:09Z</time>
  <magnitude scale="Mw">2.8</magnitude>
  <depth unit="km">5</depth>
  <region>Hills above Northmere</region>
</earthquake>
