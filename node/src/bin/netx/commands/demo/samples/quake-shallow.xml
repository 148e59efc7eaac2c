<?xml version="1.0" encoding="UTF-8"?>
<earthquake id="sample-5" agency="seismic.example">
  <time>2026-03-14T05:12:09Z</time>
  <magnitude scale="Mw">6.4</magnitude>
  <depth unit="km">12</depth>
  <region>40 km west of Southquay</region>
</earthquake>
