<?xml version="1.0" encoding="UTF-8"?>
<earthquake id="sample-6" agency="seismic.example">
  <time>2026-03-14T06:12:09Z</time>
  <magnitude scale="Mw">6.9</magnitude>
  <depth unit="km">410</depth>
  <region>Beneath the outer islands</region>
</earthquake>
