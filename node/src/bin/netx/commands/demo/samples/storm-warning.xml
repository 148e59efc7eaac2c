<?xml version="1.0" encoding="UTF-8"?>
<alert xmlns="urn:oasis:names:tc:emergency:cap:1.2">
  <identifier>sample-4</identifier>
  <sender>alerts@weather.example</sender>
  <sent>2026-03-14T04:30:00+00:00</sent>
  <status>Actual</status>
  <msgType>Alert</msgType>
  <scope>Public</scope>
  <info>
    <category>Met</category>
    <event>Storm</event>
    <urgency>Expected</urgency>
    <severity>Extreme</severity>
    <certainty>Likely</certainty>
    <headline>Storm warning for the outer islands</headline>
    <description>Gusts of 160 km/h are expected tonight. Stay indoors.</description>
    <area><areaDesc>Outer islands</areaDesc></area>
  </info>
</alert>
