<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>sample-1</identifier>
  <sender>alerts@weather.example</sender>
  <sent>2026-03-14T01:30:00+00:00</sent>
  <status>Actual</status>
  <msgType>Alert</msgType>
  <scope>Public</scope>
  <info>
    <category>Met</category>
    <event>Flood</event>
    <urgency>Immediate</urgency>
    <severity>Severe</severity>
    <certainty>Likely</certainty>
    <headline>Flood warning for the lower river</headline>
    <description>The river is expected to top its banks before noon. Move to higher ground.</description>
    <area><areaDesc>Northmere, lower valley</areaDesc></area>
  </info>
</alert>
